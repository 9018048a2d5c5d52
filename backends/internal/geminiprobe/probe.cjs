// Node loads this file before Gemini CLI, which reports an answer that was cut off or filtered as a success, and an
// unknown model as a server error. The script tells Turnpike what the API really said. It changes nothing, and it
// reports none of the conversation's text.
'use strict';

// Without GEMINI_CLI_NO_RELAUNCH, this process does nothing but start a second Node, which loads the script again.
if (require('node:worker_threads').isMainThread && process.env.GEMINI_CLI_NO_RELAUNCH) {
  const reportFile = process.env.TURNPIKE_GEMINI_REPORT_FILE;

  // The programs that Gemini starts must not load this file. It is the last of the options.
  const options = process.env.NODE_OPTIONS;
  process.env.NODE_OPTIONS = options.slice(0, options.lastIndexOf('--require="')).trim();
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
  delete process.env.TURNPIKE_GEMINI_REPORT_FILE;

  // Over ACP, a report is a notification among Gemini's own, so that all of them arrive whole and in order.
  const write = process.stdout.write.bind(process.stdout);
  const notify = (params) => write(JSON.stringify({ jsonrpc: '2.0', method: '_turnpike/model_call', params }) + '\n');
  // The stdout of a one-shot run is its answer, so there the latest ending goes to a file.
  const save = (news) => news.finishReason && require('node:fs').writeFileSync(reportFile, JSON.stringify(news));
  const report = reportFile ? save : notify;

  const responded = ({ request: { path }, response }) => {
    const callsModel = /\/models\/|generateContent/i.test(path) && !path.endsWith(':countTokens');
    if (callsModel) report({ status: response.statusCode });
  };
  // The requests of an API key go through fetch, and those of a Google login through the http module.
  const { subscribe } = require('node:diagnostics_channel');
  subscribe('undici:request:headers', responded);
  subscribe('http.client.response.finish', responded);

  // Both clients parse each piece of a response by itself. The model's words are only strings inside such a piece, so
  // they cannot pass for one.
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
