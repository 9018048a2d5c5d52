// Buttons that change something. Each runs once for one intent, and says why if it fails.
import { h } from "./dom.js";
import { CallError } from "./http.js";
import { warn } from "./notices.js";
import { refresh } from "./refresh.js";
import { redraw } from "./screen.js";
import { wasMeantForAnother } from "./shifts.js";

/** @import { Props } from "./dom.js" */

const repeatMilliseconds = 600;
const repeatPixels = 12;

/** The names of the actions that are under way. @type {Set<string>} */
const running = new Set();
/** The click that began the last action, or the latest repeat of it. @type {MouseEvent | undefined} */
let lastPress;

/**
 * @typedef {object} Action
 * @property {string} name tells it from other actions, as "pause claude-cli" does
 * @property {() => Promise<unknown>} run
 */

/**
 * @param {string} label
 * @param {Action & {props?: Props}} action
 */
export function actionButton(label, { name, run, props }) {
  // The verb tells Pause from Resume, which share a name.
  const action = `${name} ${label.split(" ")[0]}`;
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    lastPress = event;
    if (wasMeantForAnother(event, action)) warn("The page changed as you clicked, so nothing was done. Look again.");
    else perform({ name, run });
  };
  // A button that is disabled outright would lose the keyboard's focus.
  const state = { "aria-disabled": running.has(name), "data-action": action };
  return h("button", { type: "button", ...state, onclick, ...props }, label);
}

/** @param {Action} action */
async function perform({ name, run }) {
  if (running.has(name)) return;
  running.add(name);
  redraw();
  try {
    await run();
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    warn(error.refused ? error.message : `${error.message} Check whether it took effect before you try again.`);
  } finally {
    running.delete(name);
    redraw();
    refresh();
  }
}

// By the second half of a double click, the button may mean the opposite, or another may have taken its place. So that
// click goes nowhere. All clicks by keyboard count as being at one place.
addEventListener(
  "click",
  (event) => {
    if (!lastPress || event.timeStamp - lastPress.timeStamp > repeatMilliseconds) return;
    if (Math.hypot(event.clientX - lastPress.clientX, event.clientY - lastPress.clientY) > repeatPixels) return;
    lastPress = event;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
