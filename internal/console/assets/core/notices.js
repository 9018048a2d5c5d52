// Short messages about what an action did. They float above the page, so they are in sight wherever it is scrolled to.
import { h } from "./dom.js";
import { redraw } from "./screen.js";

const mostShown = 3;
const newsMilliseconds = 6000;

/** @typedef {{text: string, tone: "news" | "failed"}} Notice */

/** @type {Notice[]} */
let notices = [];

/** @param {Notice} notice */
function show(notice) {
  notices = [...notices.filter(({ text }) => text !== notice.text), notice].slice(-mostShown);
  redraw();
}

/** @param {Notice} notice */
function dismiss(notice) {
  notices = notices.filter((other) => other !== notice);
  redraw();
}

/**
 * Shows good news for a moment.
 * @param {string} text
 */
export function tell(text) {
  /** @type {Notice} */
  const notice = { text, tone: "news" };
  show(notice);
  setTimeout(() => dismiss(notice), newsMilliseconds);
}

/**
 * Shows a problem until the user dismisses it.
 * @param {string} text
 */
export const warn = (text) => show({ text, tone: "failed" });

export const noticeList = () =>
  h(
    "div.notices",
    { "aria-live": "polite" },
    notices.map((notice) =>
      h(
        "div.toast",
        { key: notice.text, class: notice.tone, role: notice.tone === "failed" && "alert" },
        h("p", notice.text),
        h("button.quiet", { "aria-label": "Dismiss", onclick: () => dismiss(notice) }, "×"),
      ),
    ),
  );
