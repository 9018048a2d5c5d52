// Draws the whole console again whenever something has changed.
import { patch } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @type {() => Child} */
let describe = () => null;
let due = false;
let restUntil = 0;

/** @param {() => Child} view describes everything that the window shows */
export function drawWith(view) {
  describe = view;
}

/** Draws soon. After a slow drawing it rests, so that a long answer that streams in leaves time for the user. */
export function redraw() {
  if (due) return;
  due = true;
  setTimeout(drawNow, restUntil - performance.now());
}

/** Draws at once, between the events "drawing" and "drawn". */
export function drawNow() {
  due = false;
  const started = performance.now();
  const focused = document.activeElement;
  dispatchEvent(new Event("drawing"));
  patch(document.body, describe());
  // A row that moves takes the focus from its controls.
  if (focused instanceof HTMLElement && document.activeElement === document.body)
    focused.focus({ preventScroll: true });
  dispatchEvent(new Event("drawn"));
  const ended = performance.now();
  restUntil = ended + Math.min(Math.max(30, 3 * (ended - started)), 1000);
}
