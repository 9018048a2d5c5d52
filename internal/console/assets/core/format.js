// Numbers, times and lists as people read them.

const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dayAndTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count */
export const compact = (count) => (count < 10_000 ? number(count) : compactNumber.format(count));

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {(string | false | undefined)[]} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} name such as rate_limit or host-changed */
export const inWords = (name) => name.replaceAll(/[_-]/g, " ");

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

/**
 * @param {string | number} from
 * @param {string | number} to
 */
export const between = (from, to) => duration((new Date(to).getTime() - new Date(from).getTime()) / 1000);

/** @param {string | Date} time */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : dayAndTime).format(date);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} value
 */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** @param {API.Usage} usage */
export const allTokens = (usage) => usage.input + usage.output + usage.cacheRead + usage.cacheWrite;

/** @param {API.Failure} failure */
export const failureText = ({ class: kind, message, retryAt }) =>
  joined(`${inWords(kind)}: ${message}`, retryAt && `usable again at ${clock(retryAt)}`);
