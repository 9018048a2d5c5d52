// What can be done with a turn.
import { post, turnPath } from "./api.js";

/** @param {API.Turn} turn */
export const isOpen = (turn) => turn.state === "queued" || turn.state === "running";

/** @param {API.Turn} turn */
export const isReplayable = (turn) => (turn.state === "failed" || turn.state === "cancelled") && !turn.replayedBy;

/**
 * @param {API.Turn} a
 * @param {API.Turn} b
 */
export const oldestFirst = (a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt);

/**
 * @param {API.Turn} turn
 * @returns {Promise<API.Turn>}
 */
export const cancel = (turn) => post(`${turnPath(turn.id)}/cancel`);

/**
 * @param {API.Turn} turn
 * @param {{model: string, cautious?: boolean}} options an empty model is the turn's own
 * @returns {Promise<API.Replayed>}
 */
export const replay = (turn, options) =>
  post(`${turnPath(turn.id)}/replay`, { ...options, model: options.model.trim() });
