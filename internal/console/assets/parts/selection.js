// Choosing many turns, to cancel or replay them together.
import { actionButton } from "../core/actions.js";
import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { asCallError } from "../core/http.js";
import { tell, warn } from "../core/notices.js";
import { redraw } from "../core/screen.js";
import { cancel, isOpen, isReplayable, oldestFirst, replay } from "../core/turn.js";
import { modelField, modelSuggestions } from "./fields.js";

/** @import { Typed } from "./fields.js" */

/** @type {Record<API.Skip, string>} */
const skips = {
  "already-replayed": "it had been replayed already",
  interrupted: "it was interrupted and may have had side effects, so open it to replay it",
  "conversation-moved-on": "its conversation has moved on, so open it to replay it",
  "caller-gone": "its caller has gone, so open it to replay it",
};

/** @param {API.Turn} turn */
const isSelectable = (turn) => isOpen(turn) || isReplayable(turn);

export class Selection {
  /** @type {Map<string, API.Turn>} */
  #chosen = new Map();
  #replay = { model: "" };

  get isEmpty() {
    return this.#chosen.size === 0;
  }

  /** @param {API.Turn[]} turns as they now stand */
  update(turns) {
    const chosen = turns.filter((turn) => this.#chosen.has(turn.id));
    for (const turn of chosen) this.#choose([turn], isSelectable(turn));
  }

  /**
   * @param {API.Turn[]} turns
   * @param {boolean} chosen
   */
  #choose(turns, chosen) {
    for (const turn of turns) {
      if (chosen) this.#chosen.set(turn.id, turn);
      else this.#chosen.delete(turn.id);
    }
    redraw();
  }

  /** @param {API.Turn} turn */
  box(turn) {
    return this.#checkbox([turn], `Select ${turn.preview || turn.id}`);
  }

  /** @param {API.Turn[]} turns */
  allBox(turns) {
    return this.#checkbox(turns, "Select all that can be cancelled or replayed");
  }

  /**
   * @param {API.Turn[]} turns
   * @param {string} label
   */
  #checkbox(turns, label) {
    const selectable = turns.filter(isSelectable);
    const chosen = selectable.filter((turn) => this.#chosen.has(turn.id)).length;
    const input = h("input", {
      type: "checkbox",
      "aria-label": label,
      disabled: selectable.length === 0,
      checked: chosen > 0 && chosen === selectable.length,
      indeterminate: chosen > 0 && chosen < selectable.length,
      onchange: (/** @type {Typed} */ { target }) => this.#choose(selectable, target.checked),
    });
    return h("label.select", input);
  }

  /** Both buttons always show, so that neither ever takes the other's place. */
  bar() {
    if (this.isEmpty) return null;
    const chosen = [...this.#chosen.values()].sort(oldestFirst);
    // Cancelling a conversation's oldest turn first would let the next one start.
    const open = chosen.filter(isOpen).reverse();
    const ended = chosen.filter(isReplayable);
    return h(
      "div.selection",
      { role: "group", "aria-label": "Selected turns" },
      h("b", `${chosen.length} selected`),
      h("button.quiet", { onclick: () => this.#choose(chosen, false) }, "Clear"),
      actionButton(`Cancel ${open.length}`, {
        name: "selection",
        run: () => this.#applyToEach(open, "Cancelled", cancelOne),
        props: { class: "cancel", disabled: open.length === 0 },
      }),
      modelField(this.#replay, "Model for the replays", "Same model"),
      actionButton(`Replay ${ended.length}`, {
        name: "selection",
        run: () => this.#applyToEach(ended, "Replayed", (turn) => replayOne(turn, this.#replay.model)),
        props: { class: "primary replay", disabled: ended.length === 0 },
      }),
      modelSuggestions(),
    );
  }

  /**
   * Works through turns in order, and reports what became of them. If the dispatcher is away, the rest stay selected.
   * @param {API.Turn[]} turns
   * @param {string} verb
   * @param {(turn: API.Turn) => Promise<string>} apply returns why it left the turn alone, or nothing
   */
  async #applyToEach(turns, verb, apply) {
    /** @type {string[]} */
    const outcomes = [];
    for (const turn of turns) {
      try {
        outcomes.push(await apply(turn));
      } catch (thrown) {
        const error = asCallError(thrown);
        outcomes.push(error.message.replace(/\.$/, ""));
        if (!error.refused) break;
      }
      this.#choose([turn], false);
    }
    const left = Map.groupBy(outcomes.filter(Boolean), (why) => why);
    const done = `${verb} ${counted(outcomes.filter((why) => !why).length, "turn")}.`;
    if (left.size === 0) tell(done);
    else warn([done, ...[...left].map(([why, same]) => `Left ${same.length} alone: ${why}.`)].join(" "));
  }
}

/** @param {API.Turn} turn */
async function cancelOne(turn) {
  const { state } = await cancel(turn);
  return state === "succeeded" || state === "failed" ? "it had finished" : "";
}

/**
 * @param {API.Turn} turn
 * @param {string} model
 */
async function replayOne(turn, model) {
  const { skipped } = await replay(turn, { model, cautious: true });
  return skipped ? (skips[skipped] ?? skipped) : "";
}
