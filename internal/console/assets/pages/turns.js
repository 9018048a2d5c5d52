// The list of turns, with its filters.
import { link, turnLink } from "../core/address.js";
import { listTurns } from "../core/api.js";
import { h } from "../core/dom.js";
import { between, clock, inWords } from "../core/format.js";
import { live } from "../core/refresh.js";
import { SteadyRows } from "../core/steady.js";
import { choiceFilter, filterBar, loadModels, textFilter } from "../parts/fields.js";
import { Selection } from "../parts/selection.js";
import { oneLine } from "../parts/text.js";
import { badge, empty, loading, pageHead } from "../parts/widgets.js";

/** @import { OpenPage } from "../core/refresh.js" */
/** @import { Filters } from "../core/address.js" */

const pageTurns = 50;
const searchRestSeconds = 10;
const states = ["queued", "running", "succeeded", "failed", "cancelled"];
const classes = `auth billing rate_limit overloaded server_error timeout model_not_found context_overflow unavailable
  format interrupted invalid unknown`.split(/\s+/);
const periods = [
  { value: "15m", label: "Last 15 minutes", minutes: 15 },
  { value: "1h", label: "Last hour", minutes: 60 },
  { value: "24h", label: "Last 24 hours", minutes: 24 * 60 },
  { value: "7d", label: "Last 7 days", minutes: 7 * 24 * 60 },
];

/** @type {OpenPage} */
export function openTurns(filters) {
  const steady = new SteadyRows();
  const selection = new Selection();
  /** @type {API.Page | undefined} */
  let page;

  /** @param {API.Page} shown */
  function list(shown) {
    const { rows, news } = steady.arrange(
      shown.turns.map((turn) => turnRow(turn, selection)),
      !selection.isEmpty,
    );
    const shownIDs = new Set(rows.map((row) => row.props.key));
    const onScreen = shown.turns.filter((turn) => shownIDs.has(turn.id));
    const titles = ["State", "Message", "Conversation", "Model", "Accepted", "Took"];
    return [
      h(
        "div.turn-row.titles",
        selection.allBox(onScreen),
        titles.map((title) => h("span", title)),
        news,
      ),
      rows.length ? h("ul.rows.steady", { id: "turns" }, rows) : nothingFound(filters, shown),
      pager(filters, shown),
    ];
  }

  return {
    section: "turns",
    title: () => "Turns",
    restSeconds: () => (isSearch(filters) ? searchRestSeconds : 0),
    async load(signal) {
      [page] = await Promise.all([listTurns(query(filters), pageTurns, signal), page ?? loadModels(signal)]);
      selection.update(page.turns);
    },
    view: () => [
      pageHead(
        "Turns",
        stateTabs(filters),
        live.operator === false && h("span.note", "This token sees only its own account."),
      ),
      filterFields(filters),
      h("section.card", { "aria-label": "Turns" }, page ? list(page) : !live.refusal && loading()),
      selection.bar(),
    ],
  };
}

/**
 * For these filters the dispatcher may go through the whole index, and read a turn of each conversation.
 * @param {Filters} filters
 */
const isSearch = ({ prefix, model }) => Boolean(prefix || model);

/**
 * @param {Filters} filters
 * @returns {Filters} the API's parameters
 */
function query({ state, class: kind, prefix, account, model, cursor, time, from, to }) {
  const minutes = periods.find(({ value }) => value === time)?.minutes;
  const instant = (/** @type {string | number | undefined} */ at) =>
    at ? (new Date(at).toJSON() ?? `${at}`) : undefined;
  const range =
    time === "between"
      ? { since: instant(from), until: instant(to) }
      : { since: instant(minutes && Date.now() - minutes * 60_000) };
  return { state, class: kind, prefix, account: account?.trim(), model: model?.trim(), cursor, ...range };
}

/** @param {Filters} filters */
function stateTabs(filters) {
  const tab = (/** @type {string} */ state) => {
    const href = link("turns", { ...filters, state, cursor: "" });
    return h("a", { href, "aria-current": state === (filters.state ?? "") }, state || "all");
  };
  return h("nav.tabs", { "aria-label": "State" }, ["", ...states].map(tab));
}

/** @param {Filters} filters */
function filterFields(filters) {
  const times = [["", "Any time"], ...periods.map(({ value, label }) => [value, label]), ["between", "Between…"]];
  return filterBar(
    textFilter(filters, "prefix", "Conversation starts with"),
    live.operator !== false && textFilter(filters, "account", "Account"),
    textFilter(filters, "model", "Provider or model"),
    choiceFilter(filters, "class", "Failure class", [
      ["", "Any class"],
      ...classes.map((name) => [name, inWords(name)]),
    ]),
    choiceFilter(filters, "time", "Time", times),
    filters.time === "between" && [
      textFilter(filters, "from", "From", "datetime-local"),
      textFilter(filters, "to", "To", "datetime-local"),
    ],
  );
}

/**
 * @param {API.Turn} turn
 * @param {Selection} selection
 */
function turnRow(turn, selection) {
  const { id, state, preview, error, replayOf, replayedBy, createdAt, finishedAt } = turn;
  const asks = live.approvals?.some((approval) => approval.turn === id);
  return h(
    "li.turn-row",
    { key: id, "data-key": id },
    selection.box(turn),
    badge(state),
    h(
      "div.row.message",
      h("a.clip", { href: turnLink(id) }, oneLine(preview || "(no text)")),
      error && h("span.tag.failed", inWords(error.class)),
      asks && h("span.tag.queued", "needs approval"),
      replayedBy && h("a.tag.succeeded", { href: turnLink(replayedBy) }, "replayed"),
      replayOf && h("span.tag", "replay"),
    ),
    h("div.row.note.where", h("span.tag", turn.account), oneLine(turn.conversation)),
    h("span.note.clip.model", turn.model),
    h("span.note.when", clock(createdAt)),
    h("span.note.took", finishedAt && between(createdAt, finishedAt)),
  );
}

/**
 * @param {Filters} filters
 * @param {API.Page} page
 */
function nothingFound(filters, page) {
  if (page.more) return empty("None of the turns so far match. Older ones may.");
  if (Object.keys(filters).length)
    return empty("No turns match. ", h("a", { href: link("turns") }, "Clear the filters"));
  return empty("There are no turns yet. ", h("a", { href: link("start") }, "See the first steps"));
}

/**
 * @param {Filters} filters
 * @param {API.Page} page
 */
function pager(filters, { more, next }) {
  const to = (/** @type {string | undefined} */ cursor) => ({ href: link("turns", { ...filters, cursor }) });
  if (!more && !filters.cursor) return null;
  return h(
    "nav.card-foot.row",
    { "aria-label": "More turns" },
    filters.cursor && h("a.button.newest", to(""), "Newest"),
    more && h("a.button.older", to(next), "Older"),
  );
}
