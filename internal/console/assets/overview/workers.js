// The workers: those that were lost, and then those that run. Each opens to show its backends.
import { h } from "../core/dom.js";
import { clock, counted, joined } from "../core/format.js";
import { SteadyRows } from "../core/steady.js";
import { badge, card, empty, folded, meter } from "../parts/widgets.js";

export class WorkersCard {
  #rows = new SteadyRows();

  /** @param {API.Status} status */
  view({ workers, lost = [] }) {
    const { rows, news } = this.#rows.arrange([...lost.map(lostRow), ...workers.map(workerRow)]);
    return card(
      { name: "workers", title: "Workers", aside: news },
      rows.length ? h("ul.rows.steady", rows) : empty("No worker is running."),
    );
  }
}

/** @param {API.LostWorker} worker */
const lostRow = ({ name, killed, lastHeardAt }) =>
  h(
    "li.worker.lost",
    { key: name },
    h("b.clip", name),
    badge("failed", killed ? "died" : "silent"),
    h("span.note.last", `last heard at ${clock(lastHeardAt)}`),
  );

/** @param {API.Member} worker */
function workerRow(worker) {
  const { id, name, running = 0, slots = 0, draining, offers = [], missingWorkspaces = [], agents = [] } = worker;
  const usable = offers.filter((offer) => !offer.problem);
  const problems = [
    ...offers.filter((offer) => offer.problem).map((offer) => [offer.provider, offer.problem]),
    ...missingWorkspaces.map((agent) => [`agent ${agent}`, "this worker lacks its workspace"]),
  ];
  const summary = [
    h("b.clip", name),
    draining && badge("queued", "draining"),
    h(
      "span.note.clip",
      joined(counted(usable.length, "backend"), problems.length > 0 && `${problems.length} unavailable`),
    ),
    h("span.note.last", meter(running, slots, `Slots in use on ${name}`), `${running} of ${slots}`),
  ];
  const pinned = agents.length > 0 && `serves ${agents.join(", ")}`;
  const details = h(
    "div.backends",
    h(
      "p.chips",
      usable.map(({ provider, cliVersion = "" }) => h("span", `${provider} ${cliVersion}`)),
    ),
    h(
      "ul.reasons",
      problems.map(([what, why]) => h("li", h("b", what), `: ${why}`)),
    ),
    h("p.note", joined(`Version ${worker.version}`, `started ${clock(worker.startedAt)}`, pinned)),
  );
  return h("li.worker", { key: id }, folded(summary, details));
}
