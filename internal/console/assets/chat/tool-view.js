// Tool calls: those that a CLI made itself, and the calls of a caller's functions with their results.
import { h } from "../core/dom.js";
import { revealed, verbatim } from "../parts/text.js";
import { badge, folded } from "../parts/widgets.js";

/** @import { Child } from "../core/dom.js" */

/** @type {Record<API.Tool["status"], API.State>} */
const tones = { started: "running", completed: "succeeded", failed: "failed", denied: "failed" };

/**
 * @param {{name: string, gist: string, state: Child}} head
 * @param {string[][]} sections each is a label and its text
 */
function toolBox({ name, gist, state }, ...sections) {
  const filled = sections.filter(([, text]) => text);
  const firstLine = revealed(gist.slice(0, 200).split("\n")[0]);
  return folded(
    [h("b", revealed(name)), h("code.clip", { dir: "ltr" }, firstLine), h("span.last", state)],
    filled.length
      ? filled.map(([label, text]) => [h("p.label", label), verbatim(revealed(text))])
      : h("p.label", "The CLI reported nothing more of this call."),
    { class: "tool" },
  );
}

/**
 * @param {API.Tool} tool
 * @param {boolean} ended whether its attempt is over
 */
export function toolView({ name, status, input = "", output = "" }, ended = true) {
  const state = ended && status === "started" ? badge("cancelled", "cut off") : badge(tones[status], status);
  return toolBox({ name, gist: input, state }, ["Input", input], ["Output", output]);
}

/** @param {API.ToolCall} call */
export const callView = ({ id, name, arguments: given }) =>
  toolBox({ name, gist: JSON.stringify(given) ?? "", state: badge("running", "for the caller") }, [
    `Arguments of ${id}`,
    JSON.stringify(given, null, 2),
  ]);

/** @param {API.ToolResult} result */
export const resultView = ({ id, content, isError }) =>
  toolBox(
    {
      name: "Result",
      gist: content,
      state: isError ? badge("failed", "error") : badge("succeeded", "from the caller"),
    },
    [`Result of ${id}`, content || "(empty)"],
  );
