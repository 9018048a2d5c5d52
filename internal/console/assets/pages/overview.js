// The fleet at a glance: trouble first, then its figures, lanes, workers and accounts.
import { link } from "../core/address.js";
import { get, listTurns } from "../core/api.js";
import { h } from "../core/dom.js";
import { live } from "../core/refresh.js";
import { AccountsCard } from "../overview/accounts.js";
import { figures } from "../overview/figures.js";
import { LanesCard } from "../overview/lanes.js";
import { TroubleCard } from "../overview/trouble.js";
import { WorkersCard } from "../overview/workers.js";
import { loading } from "../parts/widgets.js";
import { firstSteps } from "./start.js";

/** @import { OpenPage } from "../core/refresh.js" */

/** @type {OpenPage} */
export function openOverview() {
  const [trouble, lanes, workers, accounts] = [
    new TroubleCard(),
    new LanesCard(),
    new WorkersCard(),
    new AccountsCard(),
  ];
  /** @type {{minutes: API.Minute[]} | undefined} */
  let activity;
  let hasTurns = false;
  return {
    section: "",
    title: () => "Overview",
    async load(signal) {
      if (!live.operator) return location.replace(link("turns"));
      hasTurns ||= (await listTurns({}, 1, signal)).turns.length > 0;
      activity = await get("v1/activity", {}, signal);
    },
    view() {
      const { status } = live;
      if (!status || !activity) return loading();
      return [
        h("h1.unseen", "Overview"),
        trouble.view(status),
        hasTurns ? figures(status, activity.minutes) : firstSteps(),
        h("div.columns", lanes.view(status), h("div.stack", workers.view(status), accounts.view(status))),
      ];
    },
  };
}
