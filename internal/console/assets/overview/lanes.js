// The lanes, the busiest first.
import { actionButton } from "../core/actions.js";
import { link } from "../core/address.js";
import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, duration, number } from "../core/format.js";
import { SteadyRows } from "../core/steady.js";
import { badge, card, empty, folded, table, tableRow } from "../parts/widgets.js";

const columns = ["Lane", "Running", "Waiting", "Longest wait", "Workers", ""];

/** A pinned agent's lane has no pause of its own: it pauses with the provider. @param {API.Lane} lane */
const isPinned = (lane) => lane.name.startsWith("@");

/** @param {API.Lane} lane */
const load = (lane) => lane.running + lane.waiting;

export class LanesCard {
  #rows = new SteadyRows();

  /** @param {API.Status} status */
  view({ lanes, cooldowns }) {
    const isCooling = (/** @type {API.Lane} */ lane) => cooldowns.some(({ provider }) => provider === lane.name);
    const inUse = (/** @type {API.Lane} */ lane) => lane.workers + load(lane) > 0 || lane.paused || isCooling(lane);
    const used = lanes.filter(inUse).sort((a, b) => load(b) - load(a));
    const unused = lanes.filter((lane) => !inUse(lane));
    const { rows, news } = this.#rows.arrange(used.map((lane) => laneRow(lane, isCooling(lane))));
    const reasons = unused.map(({ name, problem }) => h("li", { key: name }, h("b", name), problem && `: ${problem}`));
    return card(
      { name: "lanes", title: "Lanes", aside: news },
      rows.length ? h("div.wraps", table(columns, rows)) : empty("No worker offers any provider."),
      unused.length > 0 &&
        folded(`${counted(unused.length, "idle lane")} without a worker`, h("ul.reasons", reasons), {
          class: "card-foot",
        }),
    );
  }
}

/**
 * @param {API.Lane} lane
 * @param {boolean} cooling
 */
function laneRow(lane, cooling) {
  const { name, running, width, waiting, waitSeconds, workers } = lane;
  const title = isPinned(lane) ? h("b", name) : h("a.name", { href: link("turns", { model: name }) }, name);
  return tableRow(
    columns,
    name,
    h("div.row", title, laneBadge(lane, cooling)),
    [h("span", { class: !running && "muted" }, number(running)), width > 0 && h("span.muted", ` of ${width}`)],
    h("span", { class: waiting ? "toned queued" : "muted" }, number(waiting)),
    waiting ? duration(waitSeconds) : h("span.muted", "–"),
    workers,
    !isPinned(lane) && pauseButton(lane),
  );
}

/**
 * @param {API.Lane} lane
 * @param {boolean} cooling
 */
function laneBadge(lane, cooling) {
  if (lane.paused) return badge("queued", "paused");
  if (cooling) return badge("queued", "cooldown");
  if (!lane.workers) return badge("failed", "no worker");
  return Boolean(lane.problem) && badge("failed", "held");
}

/** @param {API.Lane} lane */
export function pauseButton({ name, paused }) {
  const [call, label] = paused ? ["resume", "Resume"] : ["pause", "Pause"];
  return actionButton(label, {
    name: `pause ${name}`,
    run: () => post(`v1/lanes/${encodeURIComponent(name)}/${call}`),
    props: { class: "small toggle", "aria-label": `${label} ${name}` },
  });
}
