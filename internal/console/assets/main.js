// Starts the console, and opens the page that the address names.
import { currentAddress } from "./core/address.js";
import { follow, refresh } from "./core/refresh.js";
import { drawWith, redraw } from "./core/screen.js";
import { session, takeTokenFromAddress } from "./core/session.js";
import { openApprovals } from "./pages/approvals.js";
import { openConversation } from "./pages/conversation.js";
import { openOverview } from "./pages/overview.js";
import { openStart } from "./pages/start.js";
import { openTurns } from "./pages/turns.js";
import { openUsage } from "./pages/usage.js";
import { shell } from "./parts/shell.js";
import { signInForm } from "./parts/sign-in.js";

/** @import { OpenPage, Page } from "./core/refresh.js" */

/** @type {Map<string, OpenPage>} */
const pages = new Map([
  ["turns", openTurns],
  ["conversation", openConversation],
  ["approvals", openApprovals],
  ["usage", openUsage],
  ["start", openStart],
]);

/** @type {Page | undefined} */
let page;
let leaving = new AbortController();

function openPage() {
  leaving.abort();
  leaving = new AbortController();
  const { name, filters } = currentAddress();
  const open = pages.get(name) ?? openOverview;
  page = session.token ? open(filters, leaving.signal) : undefined;
  follow(page);
  redraw();
}

async function navigate() {
  await takeTokenFromAddress();
  openPage();
  scrollTo(0, 0);
}

drawWith(() => {
  document.title = page ? `${page.title()} · Turnpike` : "Sign in · Turnpike";
  return page ? shell(page) : signInForm();
});

addEventListener("hashchange", navigate);
addEventListener("reopen", openPage);
document.addEventListener("visibilitychange", refresh);
await navigate();
