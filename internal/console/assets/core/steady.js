// Keeps rows from shifting under the pointer. While it is on any list's card, every list of the page keeps its rows and
// their order, since a change in one would move those below it. The rows are still updated in place.
import { h, View } from "./dom.js";
import { redraw } from "./screen.js";

/** A pointer that has rested for this long was only left there. */
const restMilliseconds = 15_000;

let pointedAt = -Infinity;

const isPointing = () => performance.now() - pointedAt < restMilliseconds;

function release() {
  if (isPointing()) redraw();
  pointedAt = -Infinity;
}

/** @param {PointerEvent} event */
function track({ target }) {
  if (target instanceof Element && target.closest(".steady, .card:has(.steady)")) pointedAt = performance.now();
  else release();
}

addEventListener("pointermove", track);
addEventListener("pointerdown", track);
document.documentElement.addEventListener("mouseleave", release);

/** The rows of one list. Give their container the class "steady", and each row a key. */
export class SteadyRows {
  /** @type {View[] | undefined} */
  #shown;

  /**
   * Returns the rows to show, and a button that tells of those held back.
   * @param {View[]} fresh
   * @param {boolean} hold keeps the rows wherever the pointer is
   */
  arrange(fresh, hold = false) {
    const unseen = new Map(fresh.map((row) => [row.props.key, row]));
    const keep = (/** @type {View} */ old) => {
      const row = unseen.get(old.props.key);
      unseen.delete(old.props.key);
      return row ?? new View(old.selector, { ...old.props, inert: true }, old.children);
    };
    const held = hold || isPointing() ? this.#shown?.map(keep) : undefined;
    this.#shown = held ?? fresh;
    const onclick = () => {
      this.showAll();
      redraw();
    };
    const news = held && unseen.size > 0 && h("button.small.news", { onclick }, `Show ${unseen.size} new`);
    return { rows: this.#shown, news };
  }

  /** Lets the next drawing show the rows as they are. */
  showAll() {
    this.#shown = undefined;
  }
}
