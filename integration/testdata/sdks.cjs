// Runs a streamed loop with parallel calls, and then gets a typed object, through each vendor's SDK and on each model
// that the arguments name. It is for TestTheNpmSDKsCallFunctionsOnTheRealCLIs.
const assert = require("node:assert/strict");
const { OpenAI } = require("openai");
const { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } = require("openai/helpers/zod");
const { Anthropic } = require("@anthropic-ai/sdk");
const { betaZodTool } = require("@anthropic-ai/sdk/helpers/beta/zod");
const { zodOutputFormat } = require("@anthropic-ai/sdk/helpers/zod");
const { Output, generateText, stepCountIs, streamText, tool } = require("ai");
const { openai: provider } = require("@ai-sdk/openai");
const { z } = require("zod");

const openai = new OpenAI({ maxRetries: 0 });
const anthropic = new Anthropic({ maxRetries: 0 });

const Place = z.object({ city: z.string() });
const Forecast = z.object({ city: z.string(), degrees: z.number() });
const forecast = { city: "Oslo", degrees: 4 };
const description = "Gets the weather in a city.";
const weather = ({ city }) => `rain in ${city}`;

// The mock API obeys what follows MOCK:.
const asking = (sdk) => ({
  role: "user",
  content: `${sdk} MOCK:call=weather {"city":"Oslo"} MOCK:call=weather {"city":"Lima"}`,
});
const summing = { role: "user", content: `Sum it up. MOCK:say ${JSON.stringify(forecast)}` };

// Each of these returns the streamed text, the object, and the ids of its first and its last answer.
const sdks = {
  async completions(model) {
    let text = "";
    const runner = openai.chat.completions
      .runTools({
        model,
        stream: true,
        messages: [asking("completions")],
        tools: [zodFunction({ name: "weather", description, parameters: Place, function: weather })],
      })
      .on("content", (delta) => (text += delta));
    await runner.done();
    const typed = await openai.chat.completions.parse({
      model,
      messages: [...runner.messages, summing],
      response_format: zodResponseFormat(Forecast, "forecast"),
    });
    return { text, object: typed.choices[0].message.parsed, ids: [runner.allChatCompletions()[0].id, typed.id] };
  },

  async responses(model) {
    let text = "";
    const tools = [zodResponsesFunction({ name: "weather", description, parameters: Place })];
    const stream = (fields) =>
      openai.responses
        .stream({ model, tools, ...fields })
        .on("response.output_text.delta", (event) => (text += event.delta))
        .finalResponse();
    const input = [asking("responses")];
    const first = await stream({ input });
    input.push(...first.output);
    for (const call of first.output.filter((item) => item.type === "function_call")) {
      input.push({ type: "function_call_output", call_id: call.call_id, output: weather(call.parsed_arguments) });
    }
    const second = await stream({ input });
    const typed = await openai.responses.parse({
      model,
      previous_response_id: second.id,
      input: [summing],
      text: { format: zodTextFormat(Forecast, "forecast") },
    });
    return { text, object: typed.output_parsed, ids: [first.id, typed.id] };
  },

  async messages(model) {
    let text = "";
    const runner = anthropic.beta.messages.toolRunner({
      model,
      max_tokens: 1024,
      stream: true,
      messages: [asking("messages")],
      tools: [betaZodTool({ name: "weather", description, inputSchema: Place, run: weather })],
    });
    const ids = [];
    for await (const stream of runner) {
      ids.push((await stream.on("text", (delta) => (text += delta)).finalMessage()).id);
    }
    const typed = await anthropic.messages.parse({
      model,
      max_tokens: 1024,
      messages: [...runner.params.messages, summing],
      output_config: { format: zodOutputFormat(Forecast) },
    });
    return { text, object: typed.parsed_output, ids: [ids[0], typed.id] };
  },

  async ai(model) {
    let text = "";
    const result = streamText({
      model: provider(model),
      messages: [asking("ai")],
      tools: { weather: tool({ description, inputSchema: Place, execute: weather }) },
      stopWhen: stepCountIs(5),
    });
    for await (const delta of result.textStream) text += delta;
    const typed = await generateText({
      model: provider(model),
      messages: [asking("ai"), ...(await result.response).messages, summing],
      output: Output.object({ schema: Forecast }),
    });
    return { text, object: typed.output, ids: [(await result.steps)[0].response.id, typed.response.id] };
  },
};

async function tryAll(model) {
  for (const [name, run] of Object.entries(sdks)) {
    console.log(name, "on", model);
    const { text, object, ids } = await run(model);
    assert.match(text, /^Let me check\.tool said: .*rain in Oslo.*rain in Lima/s);
    assert.deepEqual(object, forecast);
    // The middle of an id names the conversation, so all that the SDK sent back was matched.
    assert.equal(ids[0].split(".")[1], ids[1].split(".")[1], `${name} on ${model} left its conversation`);
  }
}

Promise.all(process.argv.slice(2).map(tryAll));
