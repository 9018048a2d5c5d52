// Node loads this file before a one-shot Gemini CLI, to note beside it why the API ended the latest response.
'use strict';

if (require('node:worker_threads').isMainThread) {
  // The programs that Gemini starts must not load this file.
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.slice(0, process.env.NODE_OPTIONS.lastIndexOf('--require='));
  const { writeFileSync } = require('node:fs');
  const parse = JSON.parse;
  JSON.parse = (...args) => {
    const value = parse(...args);
    const reason = (value?.response ?? value)?.candidates?.[0]?.finishReason;
    if (typeof reason === 'string') writeFileSync(__filename + '.reason', reason);
    return value;
  };
}
