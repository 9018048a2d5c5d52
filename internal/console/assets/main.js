// Signing in, and keeping the page fresh.
import { token } from "./api.js";
import { byID } from "./dom.js";
import { refreshFleet } from "./fleet.js";
import { refreshModels } from "./try.js";
import { showChosenTurn } from "./turn.js";
import { refreshTurns } from "./turns.js";

const refreshPause = 2000;

// takeToken moves a token out of the address, so that it is not copied along with a link.
function takeToken() {
  const given = location.hash.match(/^#token=(.+)/)?.[1];
  if (!given) return false;
  token.set(decodeURIComponent(given));
  history.replaceState(null, "", location.pathname);
  return true;
}

function showSignIn(problem) {
  token.clear();
  byID("console").hidden = true;
  byID("sign-in").hidden = false;
  byID("sign-in-problem").textContent = problem;
  byID("sign-in-problem").hidden = !problem;
  byID("token").focus();
}

async function refresh() {
  const connection = byID("connection");
  try {
    await Promise.all([refreshFleet(), refreshTurns(), refreshModels()]);
    Object.assign(connection, { className: "state succeeded", textContent: "Live", title: "" });
  } catch (error) {
    if (error.status === 401) return showSignIn("The dispatcher does not know that token.");
    Object.assign(connection, { className: "state failed", textContent: "Reconnecting", title: error.message });
  }
  byID("console").hidden = !token.get();
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  if (token.get()) setTimeout(keepFresh, refreshPause);
}

byID("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set(byID("token").value);
  location.reload();
};

byID("sign-out").onclick = () => {
  token.clear();
  location.reload();
};

byID("problem").onclick = (event) => (event.currentTarget.hidden = true);

addEventListener("refresh", refresh);
addEventListener("hashchange", () => {
  if (takeToken()) return location.reload();
  showChosenTurn();
  refresh();
});

takeToken();
if (token.get()) {
  showChosenTurn();
  keepFresh();
} else {
  showSignIn("");
}
