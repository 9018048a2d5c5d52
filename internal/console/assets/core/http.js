// Requests that always end: each has a time limit, and fails with a message that a person can read.

/** A call that did not work. Its status is 0 if no answer came. */
export class CallError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  /** Whether the dispatcher turned the call down. After any other error, the call may have been carried out. */
  get refused() {
    return this.status >= 400 && this.status < 500;
  }
}

/** @param {unknown} error */
export function asCallError(error) {
  if (error instanceof CallError) return error;
  const timedOut = error instanceof DOMException && error.name === "TimeoutError";
  return new CallError(timedOut ? "The dispatcher did not answer in time." : "The dispatcher cannot be reached.");
}

/**
 * Returns a successful response, whose body is still to be read. The caller's signal must bound the time.
 * @param {string} path
 * @param {string} token
 * @param {RequestInit & {signal: AbortSignal}} options
 */
export async function send(path, token, options) {
  const headers = { Authorization: `Bearer ${token}` };
  // The browser's cache makes a request wait behind an unanswered one for the same address, and would keep turns
  // on disk.
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new CallError(body?.error?.message ?? `The server answered with status ${response.status}.`, response.status);
}

/**
 * @param {number} seconds
 * @param {AbortSignal} [signal]
 */
export const within = (seconds, signal) =>
  AbortSignal.any([AbortSignal.timeout(seconds * 1000), ...(signal ? [signal] : [])]);

/** @param {number} seconds */
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));
