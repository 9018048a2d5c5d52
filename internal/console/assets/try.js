// The box to try a model.
import { get, post } from "./api.js";
import { byID, element, fill, onAction } from "./dom.js";
import { turnLink } from "./turns.js";

const form = byID("try");
const { message, model, conversation } = form.elements;
const agentPrefix = "agent:";

export async function refreshModels() {
  const { data } = await get("v1/models");
  const ids = data.map(({ id }) => id).filter((id) => !/^stateless(:|$)/.test(id));
  fill(byID("models"), ids.map((value) => element("option", { value })));
  model.placeholder = ids[0] ?? "provider/model";
}

form.onsubmit = onAction(async () => {
  const chosen = model.value.trim() || (byID("models").options[0]?.value ?? "");
  const target = chosen.startsWith(agentPrefix) ? { agent: chosen.slice(agentPrefix.length) } : { model: chosen };
  const turn = await post("v1/turns", { ...target, message: message.value, conversation: conversation.value, retrySeconds: 0 });
  message.value = "";
  conversation.value = turn.conversation;
  location.hash = turnLink(turn.id);
});

message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.querySelector("button").click();
};
