// Holds chats through the npm openai package, for TestTheNpmClientHoldsAChat.
const assert = require("node:assert/strict");
const { OpenAI } = require("openai");

// say streams one turn, and adds it to messages.
async function say(client, model, messages, content) {
  messages.push({ role: "user", content });
  const stream = client.chat.completions.stream({ model, messages, stream_options: { include_usage: true } });
  const completion = await stream.finalChatCompletion();
  messages.push(completion.choices[0].message);
  return { ...completion, text: completion.choices[0].message.content };
}

// losingFirstAnswer fetches like a network that drops the first response after the server has sent it.
function losingFirstAnswer() {
  let lost = false;
  return async (...request) => {
    const response = await fetch(...request);
    if (lost) return response;
    lost = true;
    await response.text();
    throw new TypeError("connection lost");
  };
}

async function main() {
  const client = new OpenAI({ maxRetries: 0 });
  assert.equal((await client.models.list()).data[0].id, "flaky-cli/m");
  assert.equal((await client.models.retrieve("flaky-cli/m")).object, "model");

  const chat = [{ role: "system", content: "Be brief." }];
  const first = await say(client, "stub-cli/m", chat, "first");
  assert.equal(first.text, "echo: first");
  assert.equal(first.usage.total_tokens, 5);
  assert.equal((await say(client, "stub-cli/m", chat, "second")).text, "echo: second");
  assert.equal((await say(client, "stub-cli/m", chat.slice(0, 3), "edited")).text, "echo: edited");
  assert.equal((await say(new OpenAI({ fetch: losingFirstAnswer() }), "stub-cli/m", chat, "retried")).text, "echo: retried");

  assert.equal((await say(client, "flaky-cli/m", chat, "fallback")).model, "echo-cli/demo");

  await assert.rejects(say(client, "serial-cli/m", [], "limited"), (error) => error instanceof OpenAI.RateLimitError && error.headers.get("retry-after") > 0);
  await assert.rejects(say(client, "stub-cli/m", [], "SLEEP:200 FAIL:busy"), { code: "overloaded" });
  await assert.rejects(say(client, "gpt-4o", [], "unknown"), OpenAI.NotFoundError);
}

main();
