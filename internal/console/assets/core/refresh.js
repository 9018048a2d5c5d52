// Keeps the open page fresh, and knows whether what it shows is still current.
import { get, listTurns } from "./api.js";
import { CallError, pause } from "./http.js";
import { redraw } from "./screen.js";

/** @import { Filters } from "./address.js" */
/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Page
 * @property {string} section the link in the header under which the page belongs
 * @property {() => string} title
 * @property {(signal: AbortSignal) => Promise<void>} [load] reads what the page shows, every few seconds
 * @property {() => number} [restSeconds] how long a costly page may go without a load, unless the user acts
 * @property {() => Child} view
 */

/** @typedef {(filters: Filters, leaving: AbortSignal) => Page} OpenPage */

const pauseSeconds = 2;
const patienceSeconds = 3;
/** Only a running turn can ask, so a fleet needs this many slots to have more. */
const mostAsking = 500;

/** What every page may need, as it was last read. */
export const live = {
  /** It is unknown until the first answer. @type {boolean | undefined} */
  operator: undefined,
  /** Only the operator gets it. @type {API.Status | undefined} */
  status: undefined,
  /** @type {API.PendingApproval[] | undefined} */
  approvals: undefined,
  /** @type {Date | undefined} */
  readAt: undefined,
  /** Why the page may be out of date. */
  outage: "",
  /** Why the dispatcher refuses what the page asks for, such as a filter. */
  refusal: "",
};

/** @type {Page | undefined} */
let page;
let round = new AbortController();

/** @param {Page | undefined} opened */
export function follow(opened) {
  page = opened;
  live.refusal = "";
  refresh();
}

/** Reads everything again now. It drops the answers that are still on their way, since those may predate a change. */
export async function refresh() {
  round.abort();
  round = new AbortController();
  const { signal } = round;
  let loadAt = 0;
  while (page && !signal.aborted && !(document.hidden && live.readAt)) {
    const due = performance.now() >= loadAt;
    await readOnce(due ? page : undefined, signal);
    if (live.outage || live.refusal) loadAt = 0;
    else if (due) loadAt = performance.now() + 1000 * (page?.restSeconds?.() ?? 0);
    redraw();
    await pause(pauseSeconds);
  }
}

/**
 * @param {Page | undefined} shown is left out while it rests
 * @param {AbortSignal} signal
 */
async function readOnce(shown, signal) {
  const impatience = setTimeout(() => {
    live.outage ||= "The dispatcher is not answering.";
    redraw();
  }, patienceSeconds * 1000);
  try {
    await readStatus(signal)
      .then(() => readApprovals(signal))
      .finally(() => clearTimeout(impatience));
    await shown?.load?.(signal);
    Object.assign(live, { readAt: new Date(), outage: "", refusal: "" });
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (signal.aborted) return;
    if (error.refused) Object.assign(live, { readAt: new Date(), outage: "", refusal: error.message });
    else live.outage = error.message;
  }
}

/** @param {AbortSignal} signal */
async function readStatus(signal) {
  if (live.operator === false) return;
  try {
    live.status = await get("v1/status", {}, signal);
    live.operator = true;
  } catch (error) {
    if (!(error instanceof CallError && error.status === 403)) throw error;
    live.operator = false;
  }
}

/** @param {AbortSignal} signal */
async function readApprovals(signal) {
  const { turns } = live.status?.asking === 0 ? { turns: [] } : await listTurns({ asking: "true" }, mostAsking, signal);
  live.approvals = turns
    .flatMap(({ id, account, conversation, approvals = [] }) =>
      approvals
        .filter(({ state }) => state === "pending")
        .map((approval) => ({ ...approval, turn: id, account, conversation })),
    )
    .sort((a, b) => Date.parse(a.askedAt ?? "") - Date.parse(b.askedAt ?? ""));
}
