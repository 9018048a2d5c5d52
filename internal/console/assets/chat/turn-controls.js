// Cancelling and replaying one turn. The two never share a place, since a turn can end just as Cancel is pressed.
import { actionButton } from "../core/actions.js";
import { turnLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { warn } from "../core/notices.js";
import { cancel, isOpen, isReplayable, replay } from "../core/turn.js";
import { modelField } from "../parts/fields.js";

/** @import { Exchange } from "./exchange.js" */

/** @param {API.Turn} turn */
export const cancelButton = (turn) =>
  isOpen(turn) &&
  actionButton("Cancel", { name: `cancel ${turn.id}`, run: () => cancel(turn), props: { class: "small cancel" } });

/** @param {Exchange} exchange */
export function replayControls(exchange) {
  const { turn } = exchange;
  if (turn.replayedBy) {
    const replayLink = h("a", { href: turnLink(turn.replayedBy) }, "This turn was replayed");
    return h("p.note.replayed", replayLink, ". A turn is replayed only once; if its replay fails, replay that.");
  }
  if (!isReplayable(turn)) return null;
  return h(
    "div.replay-controls",
    actionButton("Replay", { name: `replay ${turn.id}`, run: () => replayOnce(exchange), props: { class: "replay" } }),
    modelField(exchange, "Model for the replay", "Same model"),
    turn.attempts.some((attempt) => attempt.sideEffects) &&
      h("span.note", "It may have changed something already, and a replay would do that again."),
  );
}

/** @param {Exchange} exchange */
async function replayOnce({ turn, model }) {
  const { turn: replayed, skipped } = await replay(turn, { model });
  if (!replayed) return;
  if (skipped) {
    warn(`Nothing new was run. This turn was already replayed at ${clock(replayed.createdAt)}, on ${replayed.model}.`);
  } else {
    dispatchEvent(new CustomEvent("accepted", { detail: replayed }));
  }
}
