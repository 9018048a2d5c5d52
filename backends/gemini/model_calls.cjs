// Node loads this file before Gemini CLI. ACP says "end_turn" of an answer that was cut off or filtered, and 500 of an
// unknown model, so this tells the driver what the API said. It changes nothing, and reports no text.
'use strict';

// Without the variable, this process only starts the real one.
if (require('node:worker_threads').isMainThread && process.env.GEMINI_CLI_NO_RELAUNCH) {
  // The programs that Gemini starts must not load this file.
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/ ?--require="[^ ]*model_calls\.cjs"$/, '');
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;

  // ACP's lines take the same way, so all arrive whole and in order.
  const write = process.stdout.write.bind(process.stdout);
  const report = (params) => write(JSON.stringify({ jsonrpc: '2.0', method: '_turnpike/model_call', params }) + '\n');

  const responded = (path, status) => {
    if (/\/models\/|generateContent/i.test(path) && !path.endsWith(':countTokens')) report({ status });
  };
  // A key's requests go through fetch, and a Google login's through the http module.
  const { subscribe } = require('node:diagnostics_channel');
  subscribe('undici:request:headers', ({ request, response }) => responded(request.path, response.statusCode));
  subscribe('http.client.response.finish', ({ request, response }) => responded(request.path, response.statusCode));

  // Both clients parse each piece of a response by itself. The model's words are only strings inside it.
  const parse = JSON.parse;
  JSON.parse = (...args) => {
    const value = parse(...args);
    const piece = value?.response ?? value;
    const candidate = piece?.candidates?.[0];
    const parts = candidate?.content?.parts;
    const news = {
      finishReason: candidate?.finishReason,
      blockReason: piece?.promptFeedback?.blockReason,
      wantsTool: Array.isArray(parts) && parts.some((part) => part?.functionCall),
    };
    if (news.finishReason || news.blockReason || news.wantsTool) report(news);
    return value;
  };
}
