// Prints the city that the tool was called with, and then the answer. check.py runs it.
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [way, prompt] = process.argv.slice(2);
let asked = "";
const weather = tool({
  description: "Get the current weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => {
    asked = city;
    return `It is 23 degrees and sunny in ${city}.`;
  },
});
const result = await { generateText, streamText }[way]({
  model: openai("agent"),
  tools: { get_weather: weather },
  stopWhen: stepCountIs(3),
  prompt,
});
const answer = await result.text;
console.log(`${asked}\n${answer}`);
