// Signing in and out. All tabs share one token, which the browser keeps.
import { asCallError, send, within } from "./http.js";
import { warn } from "./notices.js";
import { drawNow } from "./screen.js";

const storageKey = "turnpike-token";
/** Whichever tab signs out leaves its reason here for the others. */
const reasonKey = "turnpike-sign-out-reason";
const unknownToken = "The dispatcher does not know that token.";

export const session = {
  token: localStorage.getItem(storageKey) ?? "",
  /** Why the last sign-in failed or ended. */
  problem: "",
};

/**
 * Keeps a token only once the dispatcher has accepted it, so that a wrong one never replaces a good one.
 * @param {string} given
 * @returns {Promise<string>} why the token was not kept, or nothing
 */
export async function signIn(given) {
  const token = given.trim();
  if (!/^[ -~]+$/.test(token)) return unknownToken;
  try {
    await send("v1/models", token, { signal: within(10) });
  } catch (thrown) {
    const error = asCallError(thrown);
    return error.status === 401 ? unknownToken : error.message;
  }
  localStorage.setItem(storageKey, token);
  followStoredToken();
  return "";
}

export function signOut(problem = "") {
  if (!session.token) return;
  localStorage.setItem(reasonKey, problem);
  if (localStorage.getItem(storageKey) === session.token) localStorage.removeItem(storageKey);
  followStoredToken();
}

let everSignedIn = Boolean(session.token);

function followStoredToken() {
  const stored = localStorage.getItem(storageKey) ?? "";
  if (stored === session.token) return;
  // Only a reload is sure to drop all that was read with another token.
  if (stored && everSignedIn) return location.reload();
  everSignedIn = true;
  session.token = stored;
  session.problem = stored ? "" : (localStorage.getItem(reasonKey) ?? "");
  dispatchEvent(new Event("reopen"));
  drawNow(); // A hidden tab's timers may wait for a minute.
}

/** Signs in with the token of an address such as #token=..., and takes it out, so that it is not copied with a link. */
export async function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=(.*)/)?.[1];
  if (given === undefined) return;
  history.replaceState(null, "", location.pathname);
  const problem = await signIn(decoded(given));
  if (problem && session.token) warn(`The link's token was not used. ${problem} You are still signed in as before.`);
  else session.problem = problem;
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // Its % is then a character of the token.
  }
}

addEventListener("storage", followStoredToken);
// A page that the Back button brings out of the browser's cache has missed those events.
addEventListener("pageshow", followStoredToken);
