// The HTTP API, called with the token that is signed in. Paths are relative, so that they work under a proxy's prefix.
import { queryString } from "./address.js";
import { asCallError, pause, send, within } from "./http.js";
import { session, signOut } from "./session.js";

/** @import { Filters } from "./address.js" */

const readSeconds = 8;
const writeSeconds = 20;
/** A stream has a comment every 10 seconds, so one that is silent for this long is dead. */
const silentSeconds = 14;

/** @param {string} id */
export const turnPath = (id) => `v1/turns/${encodeURIComponent(id)}`;

/** @param {unknown} thrown */
function failed(thrown) {
  const error = asCallError(thrown);
  if (error.status === 401) signOut("The dispatcher no longer knows this token.");
  return error;
}

/**
 * @param {string} path
 * @param {RequestInit & {signal: AbortSignal}} options
 */
async function call(path, options) {
  try {
    return await (await send(path, session.token, options)).json();
  } catch (error) {
    throw failed(error);
  }
}

/**
 * @template Reply
 * @param {string} path
 * @param {Filters} query
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<Reply>}
 */
export const get = (path, query, signal, seconds = readSeconds) =>
  call(path + queryString(query), { signal: within(seconds, signal) });

/**
 * @template Reply
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export const post = (path, body) =>
  call(path, { method: "POST", body: JSON.stringify(body), signal: within(writeSeconds) });

/**
 * Lists up to `count` turns, without their text. The API's pages may be short, so this reads several, but not so many
 * that a filter which nothing matches keeps the dispatcher busy.
 * @param {Filters} query
 * @param {number} count
 * @param {AbortSignal} signal
 */
export async function listTurns(query, count, signal) {
  const [mostCalls, mostPerCall] = [6, 500];
  /** @type {API.Page} */
  const all = { turns: [], next: query.cursor, more: true };
  for (let calls = 0; all.more && all.turns.length < count && calls < mostCalls; calls++) {
    const limit = String(Math.min(count - all.turns.length, mostPerCall));
    /** @type {API.Page} */
    const page = await get("v1/turns", { ...query, brief: "true", cursor: all.next, limit }, signal);
    // A turn that finishes between two calls comes twice.
    const turns = new Map([...all.turns, ...page.turns].map((turn) => [turn.id, turn]));
    Object.assign(all, { turns: [...turns.values()], next: page.next, more: page.more });
  }
  return all;
}

/**
 * Yields a turn's events up to "done", through reconnects. EventSource would do, but it cannot send a token.
 * @param {string} id
 * @param {string} cursor of the last event that the caller has had
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<API.Event>}
 */
export async function* watch(id, cursor, signal) {
  for (; !signal.aborted; await pause(1)) {
    try {
      for await (const line of lines(`${turnPath(id)}/events${queryString({ cursor })}`, signal)) {
        const event = line.startsWith("data: ") && JSON.parse(line.slice("data: ".length));
        if (!event.type || signal.aborted) continue;
        cursor = event.cursor;
        yield event;
        if (event.type === "done") return;
      }
    } catch (thrown) {
      const error = failed(thrown);
      if (error.refused) throw error;
    }
  }
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function* lines(path, signal) {
  const connection = new AbortController();
  const giveUpLater = () => setTimeout(() => connection.abort(), silentSeconds * 1000);
  let timer = giveUpLater();
  try {
    const response = await send(path, session.token, { signal: AbortSignal.any([signal, connection.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      clearTimeout(timer);
      timer = giveUpLater();
      const whole = chunk.value.split("\n");
      whole[0] = rest + whole[0];
      rest = whole.pop() ?? "";
      yield* whole;
    }
  } finally {
    clearTimeout(timer);
    connection.abort();
  }
}
