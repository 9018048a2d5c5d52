// A tool call that waits for a person's decision, or what became of that question.
import { actionButton } from "../core/actions.js";
import { post, turnPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { between, counted, joined } from "../core/format.js";
import { tell } from "../core/notices.js";
import { fullyRevealed, verbatim } from "./text.js";
import { badge, folded } from "./widgets.js";

/** @import { Typed } from "./fields.js" */

/** @type {Record<API.Approval["state"], API.State>} */
const tones = { pending: "queued", allowed: "succeeded", denied: "failed", expired: "cancelled" };

/** The reasons that have been typed, by the approval's path. @type {Map<string, string>} */
const reasons = new Map();

/**
 * @param {string} turn its id
 * @param {API.Approval} approval
 */
export function approvalView(turn, approval) {
  const { id, tool, input, state, by, reason, expiresAt } = approval;
  const [name, call] = [h("b", fullyRevealed(tool)), verbatim(fullyRevealed(input))];
  if (state !== "pending") {
    const outcome = h("span.note.clip", joined(by && `by ${by}`, reason));
    return folded([name, outcome, h("span.last", badge(tones[state], state))], call, {
      key: id,
      class: "tool decided",
    });
  }
  return h(
    "div.approval",
    { key: id },
    h(
      "p.row",
      badge("queued", "needs approval"),
      name,
      expiresAt && h("span.note", `expires in ${between(Date.now(), expiresAt)}`),
    ),
    call,
    lengthNote(input),
    decision(`${turnPath(turn)}/approvals/${encodeURIComponent(id)}`, tool),
  );
}

/**
 * A long call's start may be out of sight of its buttons, and blank lines can make its end look like all of it.
 * @param {string} input
 */
function lengthNote(input) {
  const [mostLines, mostCharacters] = [10, 500];
  const lines = input.split("\n").length;
  const size = `${counted(lines, "line")} and ${counted(input.length, "character")}`;
  return (lines > mostLines || input.length > mostCharacters) && h("p.note.length", `This call has ${size}.`);
}

/**
 * @param {string} path
 * @param {string} tool
 */
function decision(path, tool) {
  /** @param {boolean} allow */
  const decide = (allow) => async () => {
    await post(path, { allow, reason: reasons.get(path)?.trim() || undefined });
    reasons.delete(path);
    tell(`${allow ? "Allowed" : "Denied"} the call of ${fullyRevealed(tool)}.`);
  };
  return h(
    "div.row.decision",
    h("input", {
      value: reasons.get(path) ?? "",
      oninput: (/** @type {Typed} */ { target }) => reasons.set(path, target.value),
      placeholder: "Reason (optional)",
      "aria-label": "Reason",
    }),
    actionButton("Deny", { name: path, run: decide(false), props: { class: "deny" } }),
    actionButton("Allow", { name: path, run: decide(true), props: { class: "primary allow" } }),
  );
}
