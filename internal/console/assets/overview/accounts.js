// The accounts, with their load beside their limits.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { compact } from "../core/format.js";
import { SteadyRows } from "../core/steady.js";
import { card, table, tableRow } from "../parts/widgets.js";

const columns = ["Account", "Running", "Waiting", "Tokens today"];

export class AccountsCard {
  #rows = new SteadyRows();

  /** @param {API.Status} status */
  view({ accounts = [] }) {
    const { rows, news } = this.#rows.arrange(accounts.map(accountRow));
    return card({ name: "accounts", title: "Accounts", aside: news }, table(columns, rows));
  }
}

/** @param {API.Account} account */
const accountRow = ({ name, weight, running, maxRunning, waiting, maxWaiting, tokensToday, tokensPerDay }) =>
  tableRow(
    columns,
    name,
    h(
      "div.row",
      h("a.name", { href: link("turns", { account: name }) }, name),
      weight > 1 && h("span.note", `weight ${weight}`),
    ),
    ofLimit(running, maxRunning),
    ofLimit(waiting, maxWaiting),
    ofLimit(tokensToday, tokensPerDay),
  );

/**
 * @param {number} used
 * @param {number} limit 0 is none
 */
function ofLimit(used, limit = 0) {
  const reached = limit > 0 && used >= limit;
  return [
    h("span", { class: reached ? "toned queued" : !used && "muted" }, compact(used)),
    limit > 0 && h("span.muted", ` of ${compact(limit)}`),
  ];
}
