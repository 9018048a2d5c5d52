// The list of turns, with its filters and pages.
import { get } from "./api.js";
import { badge, between, byID, clock, element, fill, joined, orEmpty } from "./dom.js";

const filters = byID("filters");
let cursors = []; // of the pages that lead to the one shown
let next = "";
let newest = 0; // answers can arrive out of order

export const turnLink = (id) => `#${new URLSearchParams({ turn: id })}`;

export const chosenTurn = () => new URLSearchParams(location.hash.slice(1)).get("turn");

export async function refreshTurns() {
  const asked = ++newest;
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  query.set("brief", true);
  query.set("cursor", cursors.at(-1) ?? "");
  let page = { turns: [], more: false };
  let whyEmpty = "No turns match.";
  try {
    do {
      page = await get(`v1/turns?${query}`);
      query.set("cursor", page.next);
    } while (page.more && !page.turns.length && asked === newest);
  } catch (error) {
    if (error.status !== 400) throw error;
    whyEmpty = error.message;
  }
  if (asked !== newest) return;
  next = page.next;
  fill(byID("turns"), orEmpty(page.turns.map(turnItem), whyEmpty));
  byID("older").disabled = !page.more;
  byID("newer").disabled = !cursors.length;
  byID("pages").hidden = !page.more && !cursors.length;
}

export function filterByConversation({ account, conversation }) {
  filters.elements.account.value = account;
  filters.elements.conversation.value = conversation;
  turnTo([]);
}

function turnItem(turn) {
  return element("li", element("a", { href: turnLink(turn.id), ariaCurrent: String(turn.id === chosenTurn()) },
    badge(turn.state),
    element("span.clip", turn.preview || "(no text)"),
    element("span.note.number", clock(turn.createdAt)),
    element("span.note.clip", joined(turn.account, turn.conversation, turn.model, turn.error?.class, turn.replayOf && "replay")),
    element("span.note.number", turn.finishedAt && between(turn.createdAt, turn.finishedAt))));
}

function turnTo(path) {
  cursors = path;
  byID("turns").scrollTop = 0;
  dispatchEvent(new Event("refresh"));
}

filters.oninput = () => turnTo([]);
filters.onsubmit = (event) => event.preventDefault();
byID("older").onclick = () => turnTo([...cursors, next]);
byID("newer").onclick = () => turnTo(cursors.slice(0, -1));
