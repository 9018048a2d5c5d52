// A figure with a small bar chart of its history.
import { h } from "../core/dom.js";

/** @import { Child } from "../core/dom.js" */

/**
 * @typedef {object} Bar
 * @property {number} value
 * @property {string} label is shown when the pointer rests on the bar
 */

/**
 * @typedef {object} Series
 * @property {(Bar | undefined)[]} bars oldest first, with a gap for a time of which nothing is known
 * @property {string} from names the time of the first bar
 * @property {string} to names the time of the last
 * @property {(value: number) => string} format
 */

const height = 40;

/**
 * @param {{title: string, figure: string, note: string, tone?: API.State}} head
 * @param {Child} content
 */
export const tile = ({ title, figure, note, tone = "succeeded" }, content = null) =>
  h(
    "section.card.tile",
    { key: title, class: tone, "aria-label": title },
    h("h2", title),
    h("p", h("span.figure", figure), " ", h("span.note", note)),
    content,
  );

/** @param {Series} series */
export function barChart({ bars, from, to, format }) {
  const peak = Math.max(0, ...bars.map((bar) => bar?.value ?? 0));
  const rectangles = bars.map((bar, index) => {
    const length = bar?.value ? Math.max((bar.value / peak) * height, 2) : 1;
    const place = { x: index + 0.12, y: height - length, width: 0.76, height: length };
    return h("rect", { ...place, class: !bar?.value && "none" }, bar && h("title", bar.label));
  });
  const summary = peak ? `peak ${format(peak)}` : "";
  return [
    h(
      "svg.chart",
      {
        viewBox: `0 0 ${bars.length} ${height}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `From ${from} to ${to}: ${summary || "none"}`,
      },
      rectangles,
    ),
    h("p.axis", h("span", from), h("span.peak", summary), h("span", to)),
  ];
}
