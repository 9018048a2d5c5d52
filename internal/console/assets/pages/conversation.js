// A conversation as a chat that can be continued. Without a name or a turn in its address, it is a new one.
import { Composer, randomHex } from "../chat/composer.js";
import { exchangeView } from "../chat/exchange-view.js";
import { keepPlace } from "../chat/scroll.js";
import { Thread } from "../chat/thread.js";
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { live, refresh } from "../core/refresh.js";
import { drawNow } from "../core/screen.js";
import { loadModels } from "../parts/fields.js";
import { oneLine } from "../parts/text.js";
import { empty, loading } from "../parts/widgets.js";

/** @import { OpenPage } from "../core/refresh.js" */

/** @type {OpenPage} */
export function openConversation(filters, leaving) {
  const isNew = !filters.name && !filters.turn;
  const address = isNew ? { ...filters, name: `console-${randomHex(4)}` } : filters;
  if (isNew) history.replaceState(null, "", link("conversation", address));
  const thread = new Thread(address, leaving);
  /** @type {Composer | undefined} */
  let composer;
  keepPlace(thread.chosen, leaving);

  // A turn that the user has just sent or replayed shows at once, ahead of the next listing.
  const showAccepted = (/** @type {Event} */ event) => {
    /** @type {API.Turn} */
    const turn = /** @type {CustomEvent} */ (event).detail;
    if (turn.conversation === thread.name && turn.account === (thread.account || turn.account)) thread.take(turn);
  };
  addEventListener("accepted", showAccepted, { signal: leaving });

  return {
    section: "turns",
    title: () => thread.name || "Conversation",
    async load(signal) {
      await Promise.all([thread.load(signal), composer ?? loadModels(signal)]);
      if (composer) return;
      composer = new Composer(thread, filters.model ?? "");
      drawNow();
      if (isNew) document.querySelector("textarea")?.focus();
    },
    view() {
      if (!composer || live.refusal) return !live.refusal && loading();
      const [turns, unsent] = [turnViews(thread), composer.unsentView()];
      const none =
        turns.length + unsent.length === 0 && empty("This conversation has no turns. Your message starts it.");
      return h("div.chat.narrow", head(thread), h("div.thread", turns, unsent, none), composer.view());
    },
  };
}

/** @param {Thread} thread */
function head({ account, name, exchanges }) {
  const agent = exchanges.findLast(({ turn }) => turn.agent)?.turn.agent;
  return h(
    "div.page-head",
    h("h1.clip", oneLine(name)),
    account && h("span.tag", account),
    agent && h("span.note", `agent ${agent}`),
    exchanges.length > 0 && h("a.last", { href: link("turns", { account, prefix: name }) }, "List its turns"),
  );
}

/** @param {Thread} thread */
function turnViews(thread) {
  const { exchanges, afterGap, chosen } = thread;
  const onclick = () => {
    thread.wantEarlier();
    refresh();
  };
  return exchanges.map((exchange, index) => [
    exchange === afterGap && h("button.earlier-turns", { onclick }, "Show earlier turns"),
    exchangeView(
      exchange,
      exchange === afterGap ? [] : exchanges.slice(0, index),
      exchange.turn.id === chosen && exchanges.length > 1,
    ),
  ]);
}
