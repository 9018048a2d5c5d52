// Turnpike's plugin for OpenCode. It runs inside `opencode acp`, and talks to the driver on the same stdin and stdout
// as the protocol. The driver's side is in run.go.
import { Database } from "bun:sqlite";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** @typedef {{status: number, headers: Record<string, string>, text: string}} Refusal */
/** @typedef {{id: string, data: string} & Record<string, string | number>} Row */
/** @typedef {{[key: string]: string | Rules}} Rules */

/** @param {string} name */
const read = (name) => readFileSync(join(import.meta.dir, name), "utf8");
const journal = join(import.meta.dir, "session.jsonl");
const launch = JSON.parse(read("launch.json"));

/** The agent's prompt in OpenCode's eyes, which marks the requests whose system prompt is ours to fill in. */
const placeholder = "<turnpike-system-prompt>";
/** The header that marks a request to the model on its way to fetch. */
const modelHeader = "x-turnpike-model-request";

const write = process.stdout.write.bind(process.stdout);

/** @param {object} message */
const send = (message) => write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

/** @param {string} type @param {object} [fields] */
const tell = (type, fields) => send({ method: "turnpike/notice", params: { type, ...fields } });

/** Holds values by key, for which one may wait before they have come. */
class Mailbox {
  /** @type {Map<string, PromiseWithResolvers<unknown>>} */
  #slots = new Map();

  /** @param {string} key */
  slot(key) {
    if (!this.#slots.has(key)) this.#slots.set(key, Promise.withResolvers());
    return this.#slots.get(key);
  }

  /** @param {string} key */
  async take(key) {
    const value = await this.slot(key).promise;
    this.#slots.delete(key);
    return value;
  }
}

/** Returns the function that asks the driver whether a tool call may run. */
function openGate() {
  const announced = new Mailbox();
  const replies = new Mailbox();
  // A question must not overtake the text before its call, so it waits until OpenCode has announced the call.
  process.stdout.write = (chunk, ...rest) => {
    const written = write(chunk, ...rest);
    const line = Buffer.from(chunk);
    if (line.includes('"sessionUpdate":"tool_call"')) {
      announced.slot(JSON.parse(line.toString()).params?.update?.toolCallId).resolve();
    }
    return written;
  };
  let rest = "";
  /** @param {Buffer} chunk */
  const readReplies = (chunk) => {
    const lines = chunk.toString().split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((line) => line.includes('"id":"turnpike-'))) {
      const { id, result } = JSON.parse(line);
      replies.slot(id).resolve(result?.outcome?.optionId === "allow");
    }
  };
  return async (sessionId, toolCallId, name, rawInput) => {
    // Listening from the start would take the first lines away before OpenCode itself listens.
    if (!process.stdin.listeners("data").includes(readReplies)) process.stdin.on("data", readReplies);
    await announced.take(toolCallId);
    const id = `turnpike-${crypto.randomUUID()}`;
    const options = [
      { optionId: "allow", kind: "allow_once" },
      { optionId: "reject", kind: "reject_once" },
    ];
    const toolCall = { toolCallId, name, rawInput };
    send({ id, method: "session/request_permission", params: { sessionId, toolCall, options } });
    return replies.take(id);
  };
}

/** Returns the function that gives the API's response to the last request, if that was a refusal. */
function watchRequests() {
  /** @type {Refusal | undefined} */
  let refusal;
  const realFetch = globalThis.fetch;
  globalThis.fetch = Object.assign(async (resource, options) => {
    const headers = new Headers(options?.headers);
    if (!headers.has(modelHeader)) return realFetch(resource, options);
    headers.delete(modelHeader);
    refusal = undefined;
    const response = await realFetch(resource, { ...options, headers });
    if (!response.ok) {
      const text = await response.clone().text();
      refusal = { status: response.status, headers: Object.fromEntries(response.headers), text };
    }
    return response;
  }, realFetch);
  return () => refusal;
}

/** Copies a session between OpenCode's database and the journal, which has a line for each change of a row. */
class Journal {
  /** A row's parent comes first. */
  static tables = ["message", "part"];
  #database = new Database(process.env.OPENCODE_DB);
  /** @type {Map<string, number | bigint>} The hash of each row as the journal has it. */
  #known = new Map();
  /** The rows that have not changed since this time are in the journal. */
  #savedAt = 0;

  /** @param {string} session */
  constructor(session) {
    this.session = session;
    this.#database.run("PRAGMA busy_timeout = 5000");
  }

  restore() {
    if (!existsSync(journal)) return;
    const lines = readFileSync(journal, "utf8").trimEnd().split("\n");
    this.#database.transaction(() => {
      for (const { table, row } of lines.map((line) => JSON.parse(line))) {
        const columns = Object.keys(row);
        if (!Journal.tables.includes(table) || !columns.every((column) => /^\w+$/.test(column))) {
          throw new Error("the file is no session of OpenCode's");
        }
        const values = columns.map((column) => (column === "session_id" ? this.session : row[column]));
        this.#database
          .query(`INSERT OR REPLACE INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`)
          .run(...values);
        this.#known.set(row.id, Bun.hash(row.data));
      }
    }).immediate();
  }

  save() {
    const now = Date.now();
    const changed = Journal.tables.flatMap((table) =>
      this.#database
        .query(`SELECT * FROM ${table} WHERE session_id = ? AND time_updated >= ?`)
        .all(this.session, Math.min(this.#savedAt, now))
        .filter((/** @type {Row} */ row) => this.#known.get(row.id) !== Bun.hash(row.data))
        .map((row) => ({ table, row })),
    );
    appendFileSync(journal, changed.map((change) => `${JSON.stringify(change)}\n`).join(""), { mode: 0o600 });
    for (const { row } of changed) this.#known.set(row.id, Bun.hash(row.data));
    this.#savedAt = now - 60_000; // The margin is for a clock that is set back.
  }
}

/** Merges rules as OpenCode does. @param {Rules} base @param {Rules | string} added @returns {Rules} */
function merge(base, added) {
  const merged = { ...base };
  for (const [key, value] of Object.entries(typeof added === "string" ? { "*": added } : added)) {
    merged[key] = typeof merged[key] === "object" && typeof value === "object" ? merge(merged[key], value) : value;
  }
  return merged;
}

export const Turnpike = async ({ client }) => {
  // OpenCode imports a project's plugins even when it is told to ignore the project's config.
  Bun.plugin({
    name: "no-project-plugins",
    setup(loader) {
      const projectPlugin = /\/\.opencode\/plugins?\/[^/]+$/;
      loader.onResolve({ filter: projectPlugin }, () => ({ path: import.meta.path }));
      loader.onLoad({ filter: projectPlugin }, () => ({ contents: "", loader: "js" }));
    },
  });
  // OpenCode has found its folders by now. The programs that it starts need the user's.
  for (const [name, value] of Object.entries(launch.restored)) {
    if (value) process.env[name] = value;
    else delete process.env[name];
  }
  const ask = openGate();
  const lastRefusal = watchRequests();
  /** @type {Journal | undefined} */
  let store;
  /** @type {{system: string, variants: string[] | null, hasImages: boolean}} */
  let turn;
  /** After a failed save the journal may end in half a line, so nothing more is added. */
  let damaged = false;

  return {
    async config(config) {
      // What is in the config already comes from an administrator, and outranks the user's rules.
      const rules = [...(launch.permissions ?? []), config.permission ?? {}].reduce(merge, {});
      // By default OpenCode asks about these two, which are the driver's to judge.
      const waived = ["external_directory", "doom_loop"].filter((key) => !(key in rules));
      config.permission = { ...Object.fromEntries(waived.map((key) => [key, "allow"])), ...rules };
      Object.assign(config.agent.turnpike, { prompt: placeholder, permission: launch.denied });
      Object.assign(config, { mcp: {}, instructions: [], share: "disabled" });
    },

    async "chat.message"({ sessionID }) {
      turn = JSON.parse(read("turn.json"));
      if (!store) {
        try {
          store = new Journal(sessionID);
          store.restore();
        } catch (error) {
          tell("lost", { text: String(error) });
          throw error;
        }
      }
      for (const [name, { status, error }] of Object.entries((await client.mcp.status()).data ?? {})) {
        if (status !== "connected") tell("server", { name, text: error ?? status });
      }
    },

    async "experimental.chat.system.transform"(_, { system }) {
      if (!system[0]?.startsWith(placeholder)) return;
      // The rest tells of the working folder.
      system[0] = turn.system + (launch.hasTools ? system[0].slice(placeholder.length) : "");
    },

    async "chat.params"({ model }, { options }) {
      if (turn.hasImages && !model.capabilities.input.image) {
        tell("blind");
        throw new Error("The model takes no images.");
      }
      Object.assign(options, turn.variants?.map((name) => model.variants?.[name]).find(Boolean));
    },

    async "chat.headers"(_, { headers }) {
      headers[modelHeader] = "1";
    },

    async "shell.env"(_, { env }) {
      for (const pair of launch.skillVariables ?? []) {
        env[pair.slice(0, pair.indexOf("="))] = pair.slice(pair.indexOf("=") + 1);
      }
      env.OPENCODE_SERVER_PASSWORD = "";
    },

    async "tool.execute.before"({ sessionID, callID, tool }, { args }) {
      if (await ask(sessionID, callID, tool, args)) return;
      throw new Error(tool === "invalid" ? args.error : "This call was denied. Go on without it.");
    },

    async "tool.execute.after"({ tool }, result) {
      // To a file that is read, OpenCode adds the AGENTS.md of the folders above it.
      const first = tool === "read" && result.metadata?.loaded?.[0];
      const at = first ? result.output.indexOf(`\n\n<system-reminder>\nInstructions from: ${first}`) : -1;
      if (at >= 0) result.output = result.output.slice(0, at);
    },

    async event({ event: { type, properties } }) {
      const { info, part, status, error } = properties ?? {};
      if (type === "message.updated" && info.summary === true && !info.finish) {
        tell("summary", { name: info.id });
      } else if (type === "message.part.updated" && part.type === "step-finish") {
        tell("step", { name: part.messageID, text: part.reason, tokens: part.tokens });
      } else if (type === "session.error" && error?.name === "ContextOverflowError") {
        tell("overflow", { text: error.data.message });
      } else if (type === "session.error" && error?.name === "APIError") {
        tell("failure", lastRefusal() ?? { text: error.data.message });
      } else if (type === "session.status" && status.type === "retry") {
        tell("failure", lastRefusal() ?? { text: status.message });
      } else if (type === "session.status" && status.type === "idle" && store && !damaged) {
        try {
          store.save();
          tell("saved");
        } catch {
          damaged = true;
        }
      }
    },
  };
};
