// The turns of one conversation, as far as they have been read.
import { get, listTurns, turnPath } from "../core/api.js";
import { CallError } from "../core/http.js";
import { live } from "../core/refresh.js";
import { isOpen, oldestFirst } from "../core/turn.js";
import { Exchange } from "./exchange.js";

const turnsAtOnce = 20;

export class Thread {
  /** Whether there are turns that have not been read. */
  more = false;
  /** @type {Map<string, Exchange>} */
  #exchanges = new Map();
  /** The turns that the listing has reached. The chosen turn may lie beyond them. @type {Set<string>} */
  #listed = new Set();
  #wanted = turnsAtOnce;
  /** A browser opens only six connections to a host for all its tabs, so each kind of read takes one at a time. */
  #busy = { past: false, stream: false };
  /** @type {Exchange | undefined} */
  #followed;
  #leaving;

  /**
   * @param {{account?: string, name?: string, turn?: string}} address the chosen turn says the rest if that is missing
   * @param {AbortSignal} leaving
   */
  constructor({ account = "", name = "", turn = "" }, leaving) {
    this.account = account;
    this.name = name;
    this.chosen = turn;
    this.#leaving = leaving;
  }

  /** Oldest first. */
  get exchanges() {
    return [...this.#exchanges.values()].sort((a, b) => oldestFirst(a.turn, b.turn));
  }

  /** The first turn after those that have not been read. */
  get afterGap() {
    return this.more ? this.exchanges.find(({ turn }) => this.#listed.has(turn.id)) : undefined;
  }

  wantEarlier() {
    this.#wanted = this.#listed.size + turnsAtOnce;
  }

  /** @param {API.Turn} turn */
  take(turn) {
    const known = this.#exchanges.get(turn.id);
    if (known) known.update(turn);
    else this.#exchanges.set(turn.id, new Exchange(turn));
    // The turn that was replayed may be too old for the listings.
    const original = this.#exchanges.get(turn.replayOf ?? "");
    if (original) original.turn = { ...original.turn, replayedBy: turn.id };
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    if (this.chosen && !this.#listed.has(this.chosen)) await this.#loadChosen(signal);
    // The operator's listing would otherwise cover every account's conversation of this name.
    this.account ||= live.operator ? "default" : "";
    const page = await listTurns({ account: this.account, conversation: this.name }, this.#wanted, signal);
    // Unless the listing ends among the turns of earlier ones, there may be unread turns between the two.
    const joinsEarlier = page.more && this.#listed.has(page.turns.at(-1)?.id ?? "");
    if (!joinsEarlier) {
      this.#listed.clear();
      this.more = page.more;
    }
    for (const turn of page.turns.filter(({ conversation }) => conversation)) {
      this.take(turn);
      this.#listed.add(turn.id);
    }
    // A turn that a whole listing lacks has been erased.
    for (const id of this.#exchanges.keys()) if (!page.more && !this.#listed.has(id)) this.#exchanges.delete(id);
    // Finished turns do not change, so earlier ones that the user has asked for are listed only once.
    if (!page.turns.slice(turnsAtOnce).some(isOpen)) this.#wanted = turnsAtOnce;
    this.#alone("past", () => this.#readPast());
    this.#alone("stream", () => this.#followHead());
  }

  /** @param {AbortSignal} signal */
  async #loadChosen(signal) {
    /** @type {API.Turn} */
    const turn = await get(turnPath(this.chosen), {}, signal).catch((error) => {
      if (error.refused) this.#exchanges.clear();
      throw error;
    });
    if (!turn.conversation) throw new CallError("This turn erased its conversation, so there is nothing to show.", 404);
    this.account = turn.account;
    this.name = turn.conversation;
    this.take(turn);
  }

  /**
   * @param {"past" | "stream"} kind
   * @param {() => Promise<void>} read is tried again by the next load if it fails
   */
  async #alone(kind, read) {
    if (this.#busy[kind]) return;
    this.#busy[kind] = true;
    try {
      await read();
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
    } finally {
      this.#busy[kind] = false;
    }
  }

  /** Reads the requests, and the answers of the finished turns: first the chosen turn's, and then the newest. */
  async #readPast() {
    const lacksAnswer = (/** @type {Exchange} */ exchange) =>
      !exchange.answered && !isOpen(exchange.turn) && exchange !== this.#followed;
    while (!this.#leaving.aborted) {
      const unread = this.exchanges.filter((exchange) => !exchange.request || lacksAnswer(exchange));
      const next = unread.find(({ turn }) => turn.id === this.chosen) ?? unread.at(-1);
      if (!next) return;
      await next.readRequest(this.#leaving);
      if (lacksAnswer(next)) await next.readAnswer(this.#leaving);
    }
  }

  /** Follows the one turn that can be running. A hidden tab gives its connection back. */
  async #followHead() {
    if (document.hidden) return;
    this.#followed = this.exchanges.find((exchange) => isOpen(exchange.turn) && !exchange.answered);
    const hiding = new AbortController();
    document.addEventListener("visibilitychange", () => hiding.abort(), { signal: hiding.signal });
    await this.#followed?.readAnswer(AbortSignal.any([this.#leaving, hiding.signal]));
    this.#followed = undefined;
    hiding.abort();
  }
}
