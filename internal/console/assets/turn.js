// One turn: its facts, its live text, and the timeline of its attempts.
import { get, post, turnPath, watch } from "./api.js";
import { badge, between, byID, clock, element, fill, joined, onAction } from "./dom.js";
import { chosenTurn, filterByConversation, turnLink } from "./turns.js";

const answer = byID("answer");
let watching = new AbortController();
let shown = null;

const isOpen = (turn) => turn.state === "queued" || turn.state === "running";

export async function showChosenTurn() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  const id = chosenTurn();
  showNoTurn(id ? "" : "Pick a turn to see its answer and its attempts.");
  if (!id) return;
  try {
    for await (const event of watch(id, signal)) {
      if (signal.aborted) return;
      take(event);
      // Events leave out the turn's state and its attempts' errors, so those are fetched.
      // If that fails, the next such event fetches them again.
      if (event.type === "attempt" || event.type === "status" || !shown) {
        const turn = event.turn ?? (await get(turnPath(id)).catch(() => null));
        if (turn && !signal.aborted) show(turn);
      }
    }
  } catch (error) {
    if (!signal.aborted) showNoTurn(error.message);
  }
}

function showNoTurn(why) {
  shown = null;
  clearText();
  byID("no-turn").textContent = why;
  byID("no-turn").hidden = false;
  byID("turn-body").hidden = true;
}

function clearText() {
  for (const id of ["answer", "thinking-text", "progress"]) byID(id).replaceChildren();
  byID("thinking").hidden = true;
}

function take(event) {
  const currentMessage = () => answer.lastElementChild ?? answer.appendChild(element("p.text"));
  const progress = byID("progress");
  switch (event.type) {
    case "status":
      progress.textContent = event.text ?? "";
      break;
    case "attempt":
      clearText();
      break;
    case "message":
      answer.append(element("p.text"));
      break;
    case "delta":
      progress.replaceChildren();
      currentMessage().append(event.text ?? "");
      break;
    case "discard":
      currentMessage().replaceChildren();
      break;
    case "thinking":
      byID("thinking").hidden = false;
      byID("thinking-text").append(event.text ?? "");
      break;
    case "tool":
      progress.textContent = `Tool ${event.tool.name}: ${event.tool.status}`;
      break;
    case "done":
      progress.replaceChildren();
      // The finished turn's text replaces the streamed one, since deltas can be lost.
      if (event.turn.state === "succeeded") currentMessage().textContent = event.turn.text;
      if (event.turn.error) answer.append(element("p.notice.failed.text", failureText(event.turn.error)));
      show(event.turn);
      dispatchEvent(new Event("refresh"));
      break;
  }
}

const failureText = (failure) => joined(`${failure.class}: ${failure.message}`, failure.retryAt && `try again at ${clock(failure.retryAt)}`);

function show(turn) {
  shown = turn;
  fill(byID("turn-state"), [badge(turn.state)]);
  byID("turn-id").textContent = turn.id;
  byID("prompt").textContent = turn.preview ?? "";
  byID("cancel").hidden = !isOpen(turn);
  byID("replay").hidden = byID("replay-model").hidden = isOpen(turn) || turn.state === "succeeded";
  answer.classList.toggle("live", isOpen(turn));
  fill(byID("facts"), facts(turn));
  fill(byID("timeline"), [
    element("li.cancelled", element("div.row", element("span", "Accepted"), element("span.note", clock(turn.createdAt)))),
    ...turn.attempts.map((attempt, index) => attemptItem(attempt, index === turn.attempts.length - 1 ? turn.state : "cancelled")),
  ]);
  byID("no-turn").hidden = true;
  byID("turn-body").hidden = false;
}

function facts({ account, conversation, agent, session, usage, replayOf }) {
  const fact = (name, value) => value && element("div", element("dt", name), element("dd", value));
  const filter = onAction(() => filterByConversation(shown));
  const cached = usage && usage.cacheRead + usage.cacheWrite;
  return [
    fact("Conversation", element("a", { href: "#", title: "List its turns", onclick: filter }, conversation)),
    fact("Account", account),
    fact("Agent", agent),
    fact("Session", session && joined(session.resumed ? "resumed" : "new", session.warm && "warm", session.reason)),
    fact("Tokens", usage && joined(`${usage.input} in`, `${usage.output} out`, cached && `${cached} cached`)),
    fact("Replay of", replayOf && element("a", { href: turnLink(replayOf) }, "an earlier turn")),
  ];
}

function attemptItem({ model, worker, cliVersion, error, tools = [], startedAt, finishedAt }, state) {
  return element(`li.${error ? "failed" : state}`,
    element("div.row",
      element("b", model),
      element("span.muted.clip", { title: cliVersion ?? "" }, worker ? `on ${worker}` : "skipped"),
      element("span.note", joined(startedAt && finishedAt && between(startedAt, finishedAt), startedAt && clock(startedAt)))),
    error && element("p.cause", failureText(error)),
    tools.length > 0 && element("div.chips", ...tools.map((tool) => element("span", `${tool.name}: ${tool.status}`))));
}

byID("cancel").onclick = onAction(() => post(`${turnPath(shown.id)}/cancel`));

byID("replay").onclick = onAction(async () => {
  const { turn } = await post(`${turnPath(shown.id)}/replay`, { model: byID("replay-model").value.trim() });
  byID("replay-model").value = "";
  location.hash = turnLink(turn.id);
});
