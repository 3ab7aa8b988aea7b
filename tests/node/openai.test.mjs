// The `openai` package, against the servers that tests/e2e/clients.rs starts.

import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const connect = (url, apiKey = "unused") =>
  new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const api = connect(process.env.LOGITBOX_URL);
const messages = [{ role: "user", content: "What is the capital of France?" }];
const chat = { model: "test", messages, temperature: 0, max_completion_tokens: 12 };
const plugin = (name, params = {}) => ({ plugins: [{ name, params }] });

test("a streamed chat equals the whole one", async () => {
  const whole = await api.chat.completions.create(chat);
  const streamed = await api.chat.completions.stream(chat).finalContent();
  assert.match(streamed, /Paris/);
  assert.equal(streamed, whole.choices[0].message.content);
});

test("a typed output is parsed", async () => {
  const Answer = z.object({ capital: z.string().max(20), continent: z.enum(["Europe", "Asia"]) });
  const response_format = zodResponseFormat(Answer, "answer");
  const reply = await api.chat.completions.parse({
    ...chat,
    max_completion_tokens: 60,
    response_format,
  });
  assert.equal(reply.choices[0].message.parsed.capital, "Paris");
});

test("embeddings come in base64 or as numbers", async () => {
  const request = { model: "test", input: "a cat" };
  const decoded = await api.embeddings.create(request);
  const plain = await api.embeddings.create({ ...request, encoding_format: "float" });
  assert.equal(decoded.data[0].embedding.length, 576);
  assert.deepEqual(decoded.data[0].embedding, plain.data[0].embedding.map(Math.fround));
});

test("a plugin runs through an extra field", async () => {
  const reply = await api.chat.completions.create({
    ...chat,
    ...plugin("grammar", { choice: ["Lyon"] }),
  });
  assert.equal(reply.choices[0].message.content, "Lyon");
});

test("each error raises its exception", async () => {
  const keyed = connect(process.env.GUARDED_URL, "secret");
  for (const [client, changes, exception] of [
    [api, { temperature: -1 }, OpenAI.BadRequestError],
    [connect(process.env.GUARDED_URL), {}, OpenAI.AuthenticationError],
    [keyed, plugin("json"), OpenAI.PermissionDeniedError],
    [api, { model: "gpt-4o" }, OpenAI.NotFoundError],
    [api, plugin("rogue", { fault: "error" }), OpenAI.UnprocessableEntityError],
    [keyed, { model: "missing" }, OpenAI.InternalServerError],
  ]) {
    await assert.rejects(client.chat.completions.create({ ...chat, ...changes }), exception);
  }
  const endless = {
    ...chat,
    max_completion_tokens: 4000,
    ...plugin("min-tokens", { count: 4000 }),
  };
  const running = await keyed.chat.completions.create({ ...endless, stream: true });
  await assert.rejects(keyed.chat.completions.create(chat), OpenAI.RateLimitError);
  running.controller.abort();
});

test("an error in mid-stream is raised", async () => {
  const failing = plugin("rogue", { fault: "error", after: 2 });
  const stream = await api.chat.completions.create({ ...chat, ...failing, stream: true });
  const pieces = [];
  const read = async () => {
    for await (const chunk of stream) pieces.push(chunk.choices[0].delta.content);
  };
  await assert.rejects(
    read,
    (error) => error instanceof OpenAI.APIError && /it gave up/.test(error.message),
  );
  assert.deepEqual(pieces, ["", "The", " capital"]);
});
