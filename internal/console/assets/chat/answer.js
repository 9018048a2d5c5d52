// Puts a turn's answer together from its events.

/** @import { View } from "../core/dom.js" */

/**
 * A stretch of the answer. It keeps its view until it changes, since long texts take time to prepare.
 * @typedef {{kind: "text" | "thinking", text: string, message: number, view?: View}} Words
 * @typedef {Words | {kind: "tool", tool: API.Tool, view?: View}} Part
 */

/**
 * @param {API.Tool} a
 * @param {API.Tool} b
 */
const isSameCall = (a, b) => a.id === b.id && a.name === b.name;

export class Answer {
  /** In the order in which they came. @type {Part[]} */
  parts = [];
  /** Counts the attempt's messages, so that a discard finds its own text. */
  #message = 0;

  /** @param {API.Event} event */
  take(event) {
    switch (event.type) {
      case "attempt":
        this.parts = [];
        break;
      case "message":
        this.#message++;
        break;
      case "delta":
        this.#add("text", event.text ?? "");
        break;
      case "thinking":
        this.#add("thinking", event.text ?? "");
        break;
      case "discard":
        this.parts = this.parts.filter((part) => part.kind !== "text" || part.message !== this.#message);
        break;
      case "tool":
        this.#addTool(event.tool);
        break;
      case "done":
        this.#settle(event.turn);
        break;
    }
  }

  /**
   * @param {Words["kind"]} kind
   * @param {string} text
   */
  #add(kind, text) {
    const last = this.parts.at(-1);
    if (last?.kind === kind && last.message === this.#message)
      Object.assign(last, { text: last.text + text, view: undefined });
    else this.parts.push({ kind, text, message: this.#message });
  }

  /** @param {API.Tool} tool */
  #addTool(tool) {
    const start = this.#tools().find((part) => isSameCall(part.tool, tool) && part.tool.status === "started");
    if (start) start.tool = { ...start.tool, ...tool };
    else this.parts.push({ kind: "tool", tool });
  }

  #tools() {
    return this.parts.filter((part) => part.kind === "tool");
  }

  /**
   * Makes the parts agree with the finished turn. Events can be lost, and are kept for only an hour.
   * @param {API.Turn} turn
   */
  #settle(turn) {
    const unmatched = new Set(this.#tools());
    for (const tool of turn.attempts.findLast((attempt) => attempt.worker)?.tools ?? []) {
      const shown = [...unmatched].find((part) => isSameCall(part.tool, tool));
      if (shown) unmatched.delete(shown);
      if (!shown) this.parts.push({ kind: "tool", tool });
      else if (shown.tool.status === "started") shown.tool = tool;
    }
    const streamed = this.parts.map((part) => (part.kind === "text" ? part.text : "")).join("");
    const letters = (/** @type {string} */ text) => text.replaceAll(/\s/g, "");
    if (turn.state !== "succeeded" || letters(streamed) === letters(turn.text)) return;
    this.parts = this.parts.filter((part) => part.kind !== "text");
    this.#add("text", turn.text);
  }
}
