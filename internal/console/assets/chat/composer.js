// Writing and sending the next message of a conversation.
import { queryString } from "../core/address.js";
import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { joined } from "../core/format.js";
import { asCallError } from "../core/http.js";
import { live, refresh } from "../core/refresh.js";
import { drawNow, redraw } from "../core/screen.js";
import { firstModel, modelField, modelSuggestions } from "../parts/fields.js";
import { direction } from "../parts/text.js";
import { bubble } from "./message-view.js";

/** @import { Typed } from "../parts/fields.js" */
/** @import { Thread } from "./thread.js" */

/**
 * A message that is not known to be stored. It keeps its key, so that sending it again cannot run it twice.
 * @typedef {{text: string, key: string, request?: API.Request, problem: string, refused: boolean}} Unsent
 * @typedef {{text: string, model: string, unsent: Unsent[]}} Draft
 */

const agentPrefix = "agent:";

/** Each conversation's draft stays while the user looks at other pages. @type {Map<string, Draft>} */
const drafts = new Map();

/** @param {number} bytes */
export const randomHex = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export class Composer {
  #thread;
  #draft;

  /**
   * @param {Thread} thread must have been loaded
   * @param {string} model
   */
  constructor(thread, model) {
    const name = `${thread.account} ${thread.name}`;
    this.#thread = thread;
    this.#draft = drafts.get(name) ?? { text: "", model, unsent: [] };
    drafts.set(name, this.#draft);
  }

  /** The exchange that a follow-up takes its settings from. A command such as /reset has none. */
  get #last() {
    return this.#thread.exchanges.findLast(({ turn }) => turn.model);
  }

  /** One message at a time keeps them in order. */
  get #ready() {
    return this.#draft.unsent.every(({ problem }) => problem);
  }

  /** @param {Unsent} message */
  async #request({ text, key }) {
    const last = this.#last;
    await last?.readRequest();
    const { model, fallbacks, system, channel } = last?.request ?? {};
    /** @type {API.Request} */
    const request = { message: text, key, conversation: this.#thread.name, agent: last?.turn.agent, system, channel };
    const chosen = this.#draft.model.trim() || (last ? "" : firstModel());
    if (chosen.startsWith(agentPrefix)) request.agent = chosen.slice(agentPrefix.length);
    else if (chosen) Object.assign(request, { model: chosen, fallbacks: fallbacks && [] });
    else Object.assign(request, { model, fallbacks });
    return { ...request, approvals: true };
  }

  #submit() {
    const { text, unsent } = this.#draft;
    if (!text.trim() || !this.#ready) return;
    const again = unsent.find((message) => message.text === text && !message.refused);
    const message = again ?? { text, key: randomHex(16), problem: "", refused: false };
    if (!again) unsent.push(message);
    this.#draft.text = "";
    this.#send(message);
  }

  /** @param {Unsent} message */
  async #send(message) {
    message.problem = "";
    drawNow();
    scrollTo(0, document.body.scrollHeight);
    try {
      message.request ??= await this.#request(message);
      const turn = await post(`v1/turns${queryString({ account: this.#thread.account })}`, message.request);
      this.#drop(message);
      dispatchEvent(new CustomEvent("accepted", { detail: turn }));
    } catch (thrown) {
      const { message: problem, refused } = asCallError(thrown);
      Object.assign(message, { problem, refused });
    }
    redraw();
    refresh();
  }

  /** @param {Unsent} message */
  #drop(message) {
    this.#draft.unsent = this.#draft.unsent.filter((other) => other !== message);
  }

  /** Shows the messages on their way. One whose reply was lost goes as soon as its turn shows up. */
  unsentView() {
    const stored = new Set(this.#thread.exchanges.map(({ request }) => request?.key));
    this.#draft.unsent = this.#draft.unsent.filter(({ key }) => !stored.has(key));
    return this.#draft.unsent.map((message) => {
      const { text, key, problem, refused } = message;
      const edit = () => {
        this.#drop(message);
        this.#draft.text = [text, this.#draft.text].filter(Boolean).join("\n");
        redraw();
      };
      const failure = h(
        "div.notice.failed.row",
        { role: "alert" },
        h("p", refused ? `Not sent: ${problem}` : `${problem} Sending it again is safe: it will not run twice.`),
        h(
          "button.small.last",
          { onclick: refused ? edit : () => this.#send(message) },
          refused ? "Edit" : "Send again",
        ),
      );
      return h(
        "article.exchange.unsent",
        { key },
        h("div.request", bubble(text)),
        problem ? failure : h("p.note.sent", "Sending…"),
      );
    });
  }

  #hint() {
    const { account } = this.#thread;
    return joined(
      live.operator && account !== "default" && `Sends as ${account}, whose own app will not show the message`,
      this.#last?.request?.stateless && "The last turn was stateless, so the model will not remember it",
    );
  }

  view() {
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#submit();
    };
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
    };
    const oninput = (/** @type {Typed} */ { target }) => {
      this.#draft.text = target.value;
      redraw();
    };
    const { text } = this.#draft;
    const placeholder = this.#last ? "Continue this conversation" : "Write a message";
    const usualModel = this.#last ? this.#last.request?.model || this.#last.turn.model : firstModel();
    return h(
      "form.composer",
      { onsubmit },
      h("textarea", {
        rows: 1,
        value: text,
        dir: direction(text),
        placeholder,
        "aria-label": "Message",
        oninput,
        onkeydown,
      }),
      modelField(this.#draft, "Model", usualModel || "provider/model"),
      h("span.note", this.#hint()),
      h("button.primary", { "aria-disabled": !this.#ready }, "Send"),
      modelSuggestions(),
    );
  }
}
