// One turn in a chat: what changed before it, its message, its attempts, its answer and its facts.
import { turnLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { between, clock, compact, failureText, inWords, joined } from "../core/format.js";
import { isOpen } from "../core/turn.js";
import { approvalView } from "../parts/approval.js";
import { markdown } from "../parts/markdown.js";
import { copyButton, prose } from "../parts/text.js";
import { badge, folded } from "../parts/widgets.js";
import { bubble, requestView, systemView } from "./message-view.js";
import { callView, toolView } from "./tool-view.js";
import { cancelButton, replayControls } from "./turn-controls.js";

/** @import { Part } from "./answer.js" */
/** @import { Exchange } from "./exchange.js" */

/**
 * @param {Exchange} exchange
 * @param {Exchange[]} earlier the exchanges before it
 * @param {boolean} chosen
 */
export function exchangeView(exchange, earlier, chosen) {
  const { turn, request, answer, problem } = exchange;
  const open = isOpen(turn);
  const systemBefore = earlier.findLast((other) => other.request?.system)?.request?.system;
  const waiting = turn.waiting || exchange.status;
  // A failed turn's last attempt shows as its answer and its error.
  const failedAttempts = turn.attempts.slice(0, turn.state === "failed" ? -1 : undefined).filter(({ error }) => error);
  // What an attempt said is void once the turn waits for another.
  const parts = turn.state === "queued" ? [] : answer.parts;
  return h(
    "article.exchange",
    { key: turn.id, id: turn.id, class: chosen && "chosen", "aria-busy": open },
    changes(turn, earlier.findLast((other) => other.turn.worker)?.turn),
    request?.system && request.system !== systemBefore && systemView(request.system),
    request ? requestView(request) : h("div.request", bubble(turn.preview ?? "")),
    h(
      "p.note.sent",
      turn.replayOf && [h("a", { href: turnLink(turn.replayOf) }, "Replay of an earlier turn"), " · "],
      joined(turn.user, clock(turn.createdAt)),
    ),
    failedAttempts.map(failedAttempt),
    h(
      "div.answer",
      { class: turn.state },
      parts.map((part) => partView(part, open)),
    ),
    turn.approvals?.map((approval) => approvalView(turn.id, approval)),
    turn.toolCalls?.map(callView),
    open && waiting && h("p.muted.waiting", waiting),
    turn.error && h("p.notice.failed", failureText(turn.error)),
    problem && h("p.notice.queued", problem),
    remarks(turn).map((remark) => h("p.note.remark", remark)),
    facts(turn),
    replayControls(exchange),
  );
}

/**
 * @param {API.Turn} turn
 * @param {API.Turn | undefined} before the last turn that ran before it
 */
function changes({ model, worker, session }, before) {
  const text = joined(
    before && worker && before.model !== model && `Model changed from ${before.model} to ${model}`,
    before && worker && before.worker !== worker && `Moved from ${before.worker} to ${worker}`,
    session?.reason && session.reason !== "no-session" && `New session: ${inWords(session.reason)}`,
  );
  return text && h("p.divider", h("span", text));
}

/** @param {API.Attempt} attempt */
function failedAttempt({ model, worker, error, tools = [] }) {
  const what = worker ? ` on ${worker} gave no answer` : " was skipped";
  return folded(
    h("span", h("b", model), what, error && [": ", h("span.toned.failed", inWords(error.class))]),
    [error && h("p.prose", failureText(error)), tools.map((tool) => toolView(tool))],
    { class: "aside attempt" },
  );
}

/**
 * @param {Part} part
 * @param {boolean} open
 */
function partView(part, open) {
  if (part.kind === "tool" && part.tool.status === "started") return toolView(part.tool, !open);
  if (part.kind === "tool") part.view ??= toolView(part.tool);
  else if (part.kind === "text") part.view ??= markdown(part.text);
  else part.view ??= folded("Thinking", prose(part.text), { class: "aside thinking" });
  return part.view;
}

/** @param {API.Turn} turn */
function remarks({ stopReason, stopText, ignored = [] }) {
  const endings = {
    end: "",
    length: "The answer was cut off at the request's limit of tokens.",
    stop: `The answer ended at the stop text ${JSON.stringify(stopText ?? "")}.`,
    tool_calls: "The model asked the caller for the results of these calls.",
  };
  const unheeded = ignored.length > 0 && `The model ignored: ${ignored.join(", ")}.`;
  return [stopReason && endings[stopReason], unheeded].filter(Boolean);
}

/** @param {API.Turn} turn */
function facts(turn) {
  const { model, worker, usage, createdAt, finishedAt } = turn;
  const cached = usage ? usage.cacheRead + usage.cacheWrite : 0;
  const tokens =
    usage && `${compact(usage.input)} in, ${compact(usage.output)} out${cached ? `, ${compact(cached)} cached` : ""}`;
  return h(
    "div.facts",
    badge(turn.state),
    h(
      "span.note",
      joined(worker ? `${model} on ${worker}` : model, finishedAt && between(createdAt, finishedAt), tokens),
    ),
    h(
      "span.last",
      turn.text && copyButton(turn.text),
      !isOpen(turn) && copyButton(turn.id, "Copy id"),
      cancelButton(turn),
    ),
  );
}
