// The fleet's load now, and its throughput, waits and failures in the last hour.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock, compact, counted, duration, number, sum } from "../core/format.js";
import { barChart, tile } from "../parts/chart.js";
import { meter } from "../parts/widgets.js";

/** @import { Child } from "../core/dom.js" */

const minutesShown = 60;

/**
 * @param {API.Status} status
 * @param {API.Minute[]} minutes
 */
export function figures(status, minutes) {
  const finished = sum(minutes, (minute) => minute.finished);
  const failed = sum(minutes, (minute) => minute.failed);
  const started = sum(minutes, (minute) => minute.started);
  const wait = started ? duration(sum(minutes, (minute) => minute.waitSeconds) / started) : "–";
  const span = minutes.length < minutesShown ? `in ${minutes.length} min` : "in the last hour";
  const failedShare = finished ? `of ${compact(finished)}, or ${((100 * failed) / finished).toFixed(1)}%` : span;

  /** @type {(value: (minute: API.Minute) => number, format: (value: number) => string) => Child} */
  const chart = (value, format) => {
    const bars = minutes.map((minute) => ({
      value: value(minute),
      label: `${clock(minute.at)}: ${format(value(minute))}`,
    }));
    const unknown = Array.from({ length: minutesShown - bars.length }, () => undefined);
    return barChart({ bars: [...unknown, ...bars], from: "1 h ago", to: "now", format });
  };
  const perMinute = (/** @type {number} */ count) => `${compact(count)}/min`;
  return h(
    "div.tiles",
    loadTile(status),
    tile(
      { title: "Throughput", figure: compact(finished), note: `turns ${span}` },
      chart((minute) => minute.finished, perMinute),
    ),
    tile(
      { title: "Wait", figure: wait, note: "on average", tone: "running" },
      chart((minute) => (minute.started ? minute.waitSeconds / minute.started : 0), duration),
    ),
    tile(
      { title: "Failures", figure: compact(failed), note: failedShare, tone: "failed" },
      chart((minute) => minute.failed, perMinute),
    ),
  );
}

/** @param {API.Status} status */
function loadTile({ lanes, workers, dispatchers }) {
  const running = sum(lanes, (lane) => lane.running);
  const waiting = sum(lanes, (lane) => lane.waiting);
  const slots = sum(workers, (worker) => worker.slots ?? 0);
  return tile({ title: "Running", figure: number(running), note: `of ${counted(slots, "slot")}` }, [
    meter(running, slots, "Slots in use"),
    h("a", { href: link("turns", { state: "queued" }) }, `${number(waiting)} waiting`),
    h("p.axis", `${counted(workers.length, "worker")}, ${counted(dispatchers.length, "dispatcher")}`),
  ]);
}
