// One turn of a conversation, with all that a listing leaves out: its whole request, and its answer as it streams.
import { get, turnPath, watch } from "../core/api.js";
import { asCallError } from "../core/http.js";
import { refresh } from "../core/refresh.js";
import { redraw } from "../core/screen.js";
import { isOpen } from "../core/turn.js";
import { Answer } from "./answer.js";

/** A request may hold tens of megabytes of images. */
const requestSeconds = 60;

export class Exchange {
  answer = new Answer();
  /** @type {API.Request | undefined} */
  request;
  /** Why a part of the exchange cannot be read. */
  problem = "";
  /** What the turn goes without or waits for, as its events last said. */
  status = "";
  /** Whether the answer has been read to its end. */
  answered = false;
  /** The model that has been typed for a replay. */
  model = "";
  #cursor = "";

  /** @param {API.Turn} turn */
  constructor(turn) {
    this.turn = turn;
  }

  /** @param {API.Turn} turn is from a listing, which may be older than the events and has less than the last of them */
  update(turn) {
    this.turn = isOpen(this.turn) ? turn : { ...this.turn, replayedBy: turn.replayedBy };
  }

  /** @param {AbortSignal} [signal] */
  async readRequest(signal) {
    try {
      this.request ??= await get(`${turnPath(this.turn.id)}/request`, {}, signal, requestSeconds);
    } catch (thrown) {
      const error = asCallError(thrown);
      if (!error.refused) throw error;
      this.request = { message: this.turn.preview ?? "" };
      this.problem = `Only the start of the message is known: ${error.message}`;
    }
    redraw();
  }

  /**
   * Reads the turn's events until it is done. After an abort, the next call goes on from where this one was.
   * @param {AbortSignal} signal
   */
  async readAnswer(signal) {
    try {
      for await (const event of watch(this.turn.id, this.#cursor, signal)) this.#take(event);
    } catch (error) {
      this.problem = asCallError(error).message;
      this.answered = true;
    }
  }

  /** @param {API.Event} event */
  #take(event) {
    const wasOpen = isOpen(this.turn);
    this.#cursor = event.cursor;
    this.answer.take(event);
    this.status = event.type === "status" ? (event.text ?? "") : "";
    if (event.type === "done") {
      this.turn = { ...event.turn, replayedBy: this.turn.replayedBy };
      this.answered = true;
    }
    // Events leave out the turn's state and its attempts' errors.
    if (wasOpen && ["attempt", "approval", "done"].includes(event.type)) refresh();
    redraw();
  }
}
