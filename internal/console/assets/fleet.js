// Lanes, workers and cooldowns.
import { get, post } from "./api.js";
import { badge, between, byID, clock, counted, duration, element, fill, joined, onAction, orEmpty } from "./dom.js";

let permitted = true;

export async function refreshFleet() {
  if (!permitted) return;
  try {
    show(await get("v1/status"));
  } catch (error) {
    if (error.status !== 403) throw error;
    permitted = false;
    byID("summary").textContent = "This token sees only its own account's turns";
    byID("filters").elements.account.hidden = true;
  }
}

function show({ lanes, workers, dispatchers, cooldowns, warnings }) {
  const total = (field) => lanes.reduce((sum, lane) => sum + lane[field], 0);
  byID("summary").textContent = joined(
    counted(dispatchers.length, "dispatcher"), counted(workers.length, "worker"), `${total("running")} running`, `${total("waiting")} waiting`);
  fill(byID("warnings"), warnings.map((warning) => element("p.notice.queued", warning)));
  const cooling = (lane) => cooldowns.some(({ provider, model }) => provider === lane.name && !model);
  const inUse = (lane) => lane.workers + lane.waiting + lane.running > 0 || lane.paused || cooling(lane);
  const idle = lanes.filter((lane) => !inUse(lane)).map((lane) => lane.name).join(", ");
  fill(byID("lanes"), lanes.filter(inUse).map((lane) => laneRow(lane, cooling(lane))));
  byID("idle-lanes").textContent = idle && `No worker offers ${idle}`;
  fill(byID("workers"), orEmpty(workers.map(workerItem), "No worker is connected."));
  fill(byID("cooldowns"), orEmpty(cooldowns.map(cooldownItem), "Nothing is cooling down."));
  byID("fleet").hidden = false;
}

function laneBadge(lane, cooling) {
  if (lane.paused) return badge("queued", "paused");
  if (cooling) return badge("queued", "cooling down");
  return !lane.workers && badge("failed", "no worker");
}

function laneRow(lane, cooling) {
  const [action, label] = lane.paused ? ["resume", "Resume"] : ["pause", "Pause"];
  const pinned = lane.name.startsWith("@"); // An agent's lane pauses with the provider that it uses.
  const toggle = onAction(() => post(`v1/lanes/${encodeURIComponent(lane.name)}/${action}`));
  return element("tr",
    element("td", element("b", lane.name), laneBadge(lane, cooling)),
    element("td.number", lane.running, lane.width > 0 && element("span.muted", ` of ${lane.width}`)),
    element(lane.waiting ? "td.number.queued" : "td.number", lane.waiting),
    element("td.number", lane.waiting ? duration(lane.waitSeconds) : "–"),
    element("td.number", lane.workers),
    element("td.number", !pinned && element("button.small", { onclick: toggle, ariaLabel: `${label} ${lane.name}` }, label)));
}

function workerItem({ name, version, startedAt, running = 0, slots, draining, offers = [], missingWorkspaces = [] }) {
  const usable = offers.filter((offer) => !offer.problem);
  const problems = offers.filter((offer) => offer.problem).map((offer) => `${offer.provider}: ${offer.problem}`);
  problems.push(...missingWorkspaces.map((agent) => `agent ${agent}: the worker lacks its workspace`));
  return element("li",
    element("div.row",
      element("b.clip", { title: `Version ${version}, started ${clock(startedAt)}` }, name),
      draining && badge("queued", "draining"),
      element("span.note", element("progress", { max: slots || 1, value: running }), `${running} of ${slots}`)),
    element("div.chips",
      ...usable.map((offer) => element("span", { title: offer.cliVersion ?? "" }, offer.provider)),
      problems.length > 0 && element("span", { title: problems.join("\n") }, `${problems.length} unavailable`)));
}

function cooldownItem(cooldown) {
  return element("li",
    element("div.row", element("b.clip", { title: `Login ${cooldown.identity}` }, cooldown.provider), badge("queued", `${between(Date.now(), cooldown.until)} left`)),
    element("p.note", joined(cooldown.class, cooldown.model ?? "all models")));
}
