// The first steps with a new system. The overview shows them too, until there is a turn.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { live } from "../core/refresh.js";
import { codeBlock } from "../parts/text.js";
import { card } from "../parts/widgets.js";

/** @import { OpenPage } from "../core/refresh.js" */

const tokenConfig = `{ auth: { tokens: [{
  token: "\${WEBUI_TOKEN}",
  account: "webui",
}] } }`;

/** @type {OpenPage} */
export const openStart = () => ({
  section: "start",
  title: () => "Set up",
  view: () => [h("h1.unseen", "Set up"), firstSteps()],
});

export function firstSteps() {
  const running = live.status && `This fleet has ${counted(live.status.workers.length, "worker")}. `;
  return card(
    { name: "first-steps", title: "First steps" },
    h(
      "ol.steps",
      h(
        "li",
        h("h3", "Send a message"),
        h("p", "The model ", h("code", "echo-cli/demo"), " needs no login, and repeats what you write."),
        h("a.button.primary", { href: link("conversation", { model: "echo-cli/demo" }) }, "Try it"),
        h("p", "Other models need their CLI installed and logged in. To check a host:"),
        codeBlock("turnpike doctor", "On a worker's host"),
      ),
      h(
        "li",
        h("h3", "Connect a chat frontend"),
        h("p", "Open WebUI, LibreChat and the OpenAI SDKs take this base URL, and a token as their API key."),
        codeBlock(new URL("v1", location.href).href, "Base URL"),
        h("p", "Give each frontend a token and an account of its own:"),
        codeBlock(tokenConfig, "In the config file"),
      ),
      h(
        "li",
        h("h3", "Add a worker"),
        h("p", running, "To add one, let other hosts reach the built-in NATS server, and invite it."),
        codeBlock("TURNPIKE_NATS_ADDR=0.0.0.0:4222 turnpike serve", "On this host"),
        codeBlock("turnpike invite --name second > second.env", "Beside it"),
        h("p", "That file is a secret. Move it to the new host:"),
        codeBlock("export $(cat second.env)\nworker", "On the new host"),
      ),
    ),
  );
}
