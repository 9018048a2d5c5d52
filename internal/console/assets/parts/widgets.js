// The small pieces that pages are made of.
import { h } from "../core/dom.js";

/** @import { Child, Props } from "../core/dom.js" */

/**
 * @param {API.State} tone the state whose colour it has
 * @param {string} text
 */
export const badge = (tone, text = tone) => h("span.badge", { class: tone }, text);

/**
 * @param {string} title
 * @param {Child[]} aside
 */
export const pageHead = (title, ...aside) => h("div.page-head", h("h1", title), aside);

/**
 * @param {{name: string, title: string, aside?: Child}} head
 * @param {Child[]} children
 */
export const card = ({ name, title, aside }, ...children) =>
  h("section.card", { key: name, id: name, "aria-label": title }, h("div.card-head", h("h2", title), aside), children);

/** @param {Child[]} children */
export const empty = (...children) => h("p.empty", children);

export const loading = () => empty("Loading…");

/**
 * A table whose first column names its rows.
 * @param {string[]} columns
 * @param {Child} rows
 */
export const table = (columns, rows) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((column) => h("th", { scope: "col" }, column)),
      ),
    ),
    h("tbody.steady", rows),
  );

/**
 * @param {string[]} columns as given to table
 * @param {string} key
 * @param {Child[]} cells
 */
export const tableRow = (columns, key, ...cells) =>
  h(
    "tr",
    { key, "data-key": key },
    cells.map((cell, index) => h("td", { "data-label": index > 0 && columns[index] }, cell)),
  );

/**
 * @param {number} used
 * @param {number} most
 * @param {string} label
 */
export const meter = (used, most, label) =>
  h("progress", { max: most || 1, value: used, "aria-label": label, class: used >= most && "full" });

/**
 * A section that is folded until the user opens it.
 * @param {Child} summary
 * @param {Child} content
 * @param {Props} props
 */
export const folded = (summary, content, props = {}) => h("details", props, h("summary", summary), content);
