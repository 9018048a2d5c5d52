// The tool calls that wait for a person, the oldest first.
import { turnLink } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock, joined } from "../core/format.js";
import { live } from "../core/refresh.js";
import { SteadyRows } from "../core/steady.js";
import { approvalView } from "../parts/approval.js";
import { choiceFilter, filterBar } from "../parts/fields.js";
import { oneLine } from "../parts/text.js";
import { empty, loading, pageHead } from "../parts/widgets.js";

/** @import { OpenPage } from "../core/refresh.js" */

/** @type {OpenPage} */
export function openApprovals(filters) {
  const steady = new SteadyRows();
  return {
    section: "approvals",
    title: () => "Approvals",
    view() {
      if (!live.approvals) return loading();
      const wanted = live.approvals.filter(({ account }) => !filters.account || account === filters.account);
      const { rows, news } = steady.arrange(wanted.map(approvalCard));
      const accounts = [...new Set(live.approvals.map(({ account }) => account))].sort().map((name) => [name, name]);
      const byAccount = filterBar(choiceFilter(filters, "account", "Account", [["", "Every account"], ...accounts]));
      const none = empty(
        "No tool call waits for a decision. Agents ask when their config sets ",
        h("code", "tools.exec.ask"),
        ".",
      );
      return h(
        "div.stack.narrow",
        pageHead("Approvals", news, live.operator && byAccount),
        rows.length ? h("ul.stack.steady", { id: "approvals" }, rows) : h("section.card", none),
      );
    },
  };
}

/** @param {API.PendingApproval} pending */
function approvalCard(pending) {
  const { turn, account, conversation, askedAt } = pending;
  return h(
    "li.card",
    { key: `${turn} ${pending.id}` },
    h(
      "div.card-head",
      h("span.tag", account),
      h("a.name.clip", { href: turnLink(turn) }, oneLine(conversation)),
      h("span.note.last", joined(askedAt && `asked at ${clock(askedAt)}`)),
    ),
    approvalView(turn, pending),
  );
}
