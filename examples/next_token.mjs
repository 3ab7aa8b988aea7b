// The most probable next token, from the whole distribution in binary. Run it with Node 18 or newer.

const url = process.env.LOGITBOX_URL ?? "http://127.0.0.1:8470";

async function post(path, body, accept = "application/json") {
  const response = await fetch(url + path, {
    method: "POST",
    headers: { "content-type": "application/json", accept },
    body: JSON.stringify(body),
  });
  if (!response.ok) {
    throw new Error((await response.json()).error.message);
  }
  return response;
}

const prompt = "The capital of France is";
const reply = await post("/v1/logits", { prompt }, "application/octet-stream");
const logits = new Float32Array(await reply.arrayBuffer());

const highest = logits.reduce((a, b) => Math.max(a, b));
const total = logits.reduce((sum, logit) => sum + Math.exp(logit - highest), 0);
const tokens = [logits.indexOf(highest)];
const { text } = await (await post("/v1/detokenize", { tokens })).json();
console.log(`${JSON.stringify(text)} has probability ${(1 / total).toFixed(3)}`);
