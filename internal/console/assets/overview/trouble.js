// What needs the operator's attention, with the remedy beside it.
import { actionButton } from "../core/actions.js";
import { link } from "../core/address.js";
import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { between, clock, counted, inWords, joined } from "../core/format.js";
import { tell } from "../core/notices.js";
import { redraw } from "../core/screen.js";
import { SteadyRows } from "../core/steady.js";
import { badge, card } from "../parts/widgets.js";
import { pauseButton } from "./lanes.js";

/** @import { Child } from "../core/dom.js" */

/** More would push the lanes out of sight. */
const shownAtFirst = 4;

export class TroubleCard {
  #rows = new SteadyRows();
  #expanded = false;

  /** @param {API.Status} status */
  view(status) {
    const all = troubles(status);
    const calm = item("calm", badge("succeeded", "all clear"), "Nothing needs attention.");
    const { rows, news } = this.#rows.arrange(all.length ? all : [calm]);
    const onclick = () => {
      this.#expanded = !this.#expanded;
      redraw();
    };
    const label = this.#expanded ? "Show fewer" : `Show all ${rows.length}`;
    const more =
      rows.length > shownAtFirst && h("button.small.more", { onclick, "aria-expanded": String(this.#expanded) }, label);
    return card(
      { name: "trouble", title: "Needs attention", aside: [news, more] },
      h("ul.rows.steady", this.#expanded ? rows : rows.slice(0, shownAtFirst)),
    );
  }
}

/**
 * @param {string} key
 * @param {Child} kind
 * @param {Child} text
 * @param {Child} remedy
 */
const item = (key, kind, text, remedy = null) => h("li.trouble", { key }, kind, h("p", text), remedy);

/** @param {API.Status} status */
function troubles({ lanes, workers, cooldowns, lost = [], accounts = [], warnings }) {
  const cooling = Map.groupBy(cooldowns, ({ provider, model }) => (model ? `${provider}/${model}` : provider));
  const held = lanes.filter((lane) => lane.waiting > 0 && lane.problem && !lane.paused);
  // The API warns of some held lanes too, but without the cause.
  const repeatsLane = (/** @type {string} */ text) => held.some(({ name }) => text.includes(` waiting on ${name}, `));
  const noWorker = ["No worker is running, so turns wait. ", h("a", { href: link("start") }, "Add a worker")];
  return [
    ...(workers.length ? [] : [item("no worker", badge("failed", "no worker"), noWorker)]),
    ...lost.map(lostItem),
    ...[...cooling].map(([name, logins]) => cooldownItem(name, logins)),
    ...held.toSorted((a, b) => b.waiting - a.waiting).map(heldItem),
    ...lanes.filter((lane) => lane.paused).map(pausedItem),
    ...accounts.filter(({ tokensToday, tokensPerDay }) => tokensPerDay && tokensToday >= tokensPerDay).map(spentItem),
    ...warnings.filter((text) => !repeatsLane(text)).map((text) => item(text, badge("queued", "warning"), text)),
  ];
}

/** @param {API.LostWorker} worker */
function lostItem({ name, killed, lastHeardAt }) {
  const what = killed ? " died at " : " has been silent since ";
  return item(`lost ${name}`, badge("failed", "worker lost"), [h("b", name), what, clock(lastHeardAt), "."]);
}

/**
 * @param {string} name the provider, or provider/model
 * @param {API.Cooldown[]} logins one for each login that rests, the last to end first
 */
function cooldownItem(name, logins) {
  const { provider, model, until } = logins[0];
  const causes = [...new Set(logins.map((cooldown) => inWords(cooldown.class)))].join(" and ");
  const run = async () => {
    await post("v1/cooldowns/end", { provider, model });
    tell(`Ended the cooldown of ${name}.`);
  };
  const note = joined(
    `${between(Date.now(), until)} left`,
    causes,
    logins.length > 1 && counted(logins.length, "login"),
  );
  return item(
    `cooldown ${name}`,
    badge("queued", "cooldown"),
    [h("b", name), ` rests until ${clock(until)}. `, h("span.muted", note)],
    actionButton("End now", {
      name: `end ${name}`,
      run,
      props: { class: "small", "aria-label": `End the cooldown of ${name}` },
    }),
  );
}

/** @param {API.Lane} lane */
const heldItem = ({ name, waiting, problem }) =>
  item(`held ${name}`, badge("failed", "held"), [h("b", name), ` holds ${counted(waiting, "turn")}: ${problem}.`]);

/** @param {API.Lane} lane */
const pausedItem = (lane) =>
  item(
    `paused ${lane.name}`,
    badge("queued", "paused"),
    [h("b", lane.name), ` is paused, with ${counted(lane.waiting, "turn")} waiting.`],
    pauseButton(lane),
  );

/** @param {API.Account} account */
const spentItem = ({ name }) =>
  item(`spent ${name}`, badge("queued", "budget"), [h("b", name), " has used its tokens until midnight in UTC."]);
