// Turns and tokens by account, model and day.
import { link } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { allTokens, compact, number, sum } from "../core/format.js";
import { live } from "../core/refresh.js";
import { SteadyRows } from "../core/steady.js";
import { barChart, tile } from "../parts/chart.js";
import { choiceFilter, filterBar } from "../parts/fields.js";
import { card, empty, loading, meter, pageHead, table, tableRow } from "../parts/widgets.js";

/** @import { View } from "../core/dom.js" */
/** @import { OpenPage } from "../core/refresh.js" */
/** @import { Filters } from "../core/address.js" */
/** @typedef {"account" | "model" | "day"} Key */

const periods = [
  ["1", "Today"],
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
  ["90", "Last 90 days"],
];

/** @type {Key[]} */
const keys = ["account", "model", "day"];

/** @type {OpenPage} */
export function openUsage(filters) {
  const steady = { account: new SteadyRows(), model: new SteadyRows(), day: new SteadyRows() };
  /** @type {{rows: API.UsageRow[]} | undefined} */
  let report;

  /** @param {API.UsageRow[]} all */
  function content(all) {
    const { account, model } = filters;
    const rows = all.filter((row) => (!account || row.account === account) && (!model || row.model === model));
    if (rows.length === 0) return h("section.card", empty("Nothing was used in that time."));
    return [charts(rows, lastDays(filters)), keys.map((key) => breakdown(key, rows, filters, steady[key]))];
  }

  /** @type {(key: Key, label: string) => View} */
  const choice = (key, label) => {
    const names = [...new Set(report?.rows.map((row) => row[key]))].sort();
    return choiceFilter(filters, key, label, [["", `Every ${key}`], ...names.map((name) => [name, name])]);
  };

  return {
    section: "usage",
    title: () => "Usage",
    restSeconds: () => 15,
    async load(signal) {
      report = await get("v1/usage", { since: lastDays(filters)[0], by: keys.join() }, signal);
    },
    view: () => [
      pageHead(
        "Usage",
        h("span.note", "Days are in UTC."),
        filterBar(
          choiceFilter(filters, "days", "Time", periods),
          live.operator && choice("account", "Account"),
          choice("model", "Model"),
        ),
      ),
      report ? content(report.rows) : loading(),
    ],
  };
}

/**
 * Returns the dates that the page covers, up to today.
 * @param {Filters} filters
 */
function lastDays({ days }) {
  const [usual, most, dayMilliseconds] = [30, 366, 86_400_000];
  const count = Math.min(Math.max(Math.trunc(Number(days)) || usual, 1), most);
  const daysAgo = (/** @type {number} */ ago) =>
    new Date(Date.now() - ago * dayMilliseconds).toISOString().slice(0, 10);
  return Array.from({ length: count }, (_, index) => daysAgo(count - 1 - index));
}

/**
 * @param {API.UsageRow[]} rows
 * @param {string[]} days
 */
function charts(rows, days) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  /** @type {(title: string, value: (row: API.UsageRow) => number, tone: API.State) => View} */
  const chart = (title, value, tone) => {
    const bars = days.map((day) => {
      const total = sum(byDay.get(day) ?? [], value);
      return { value: total, label: `${day}: ${number(total)}` };
    });
    const figure = compact(sum(rows, value));
    const history = days.length > 1 && barChart({ bars, from: days[0], to: "today", format: compact });
    return tile({ title, figure, note: days.length > 1 ? `in ${days.length} days` : "today", tone }, history);
  };
  return h(
    "div.tiles.three",
    chart("Tokens", allTokens, "running"),
    chart("Turns", (row) => row.turns, "succeeded"),
    chart("Failures", (row) => row.failed, "failed"),
  );
}

/**
 * @param {Key} key
 * @param {API.UsageRow[]} all
 * @param {Filters} filters
 * @param {SteadyRows} steady
 */
function breakdown(key, all, filters, steady) {
  const columns = [key, "Turns", "Failed", "Input", "Output", "Cache read", "Cache write", "Tokens"];
  const groups = [...Map.groupBy(all, (row) => row[key])].map(([name, rows]) => ({
    name,
    rows,
    tokens: sum(rows, allTokens),
  }));
  groups.sort((a, b) => (key === "day" ? b.name.localeCompare(a.name) : b.tokens - a.tokens));
  const total = sum(all, allTokens);
  /** @type {("turns" | "failed" | keyof API.Usage)[]} */
  const counts = ["turns", "failed", "input", "output", "cacheRead", "cacheWrite"];
  const { rows, news } = steady.arrange(
    groups.map(({ name, rows, tokens }) =>
      tableRow(
        columns,
        name,
        key === "day" ? h("b", name) : h("a.name", { href: link("usage", { ...filters, [key]: name }) }, name),
        ...counts.map((count) => number(sum(rows, (row) => row[count]))),
        [h("b", number(tokens)), meter(tokens, total + 1, "Share of all tokens")],
      ),
    ),
  );
  return card({ name: `by-${key}`, title: `By ${key}`, aside: news }, h("div.usage.wraps", table(columns, rows)));
}
