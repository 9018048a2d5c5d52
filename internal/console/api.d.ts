// The parts of the HTTP API's bodies that the console reads. The OpenAPI file describes each field.
declare namespace API {
  type State = "queued" | "running" | "succeeded" | "failed" | "cancelled";
  type Skip = "already-replayed" | "interrupted" | "conversation-moved-on" | "caller-gone";
  type Failure = { class: string; message: string; retryAt?: string };
  type Usage = { input: number; output: number; cacheRead: number; cacheWrite: number };
  type ToolCall = { id: string; name: string; arguments: unknown };
  type ToolResult = { id: string; content: string; isError?: boolean };
  type Image = { mimeType: string; data: string };
  type File = { name: string; data: string };
  type Page = { turns: Turn[]; next?: string; more: boolean };
  type Replayed = { turn?: Turn; skipped?: Skip };
  type ModelList = { data: { id: string }[] };
  type UsageRow = Usage & { account: string; model: string; day: string; turns: number; failed: number };
  type Minute = { at: string; finished: number; failed: number; started: number; waitSeconds: number };
  type Offer = { provider: string; cliVersion?: string; problem?: string; checking?: boolean };
  type Cooldown = { provider: string; identity: string; model?: string; class: string; until: string };
  type LostWorker = { name: string; lastHeardAt: string; killed?: boolean };

  interface Message {
    role: "user" | "assistant";
    content: string;
    toolCalls?: ToolCall[];
    toolResults?: ToolResult[];
    files?: File[];
  }

  interface Request {
    message: string;
    conversation?: string;
    key?: string;
    model?: string;
    agent?: string;
    fallbacks?: string[];
    system?: string;
    channel?: string;
    images?: Image[];
    files?: File[];
    history?: Message[];
    toolResults?: ToolResult[];
    fork?: string;
    stateless?: boolean;
    approvals?: boolean;
  }

  interface Tool {
    id?: string;
    name: string;
    status: "started" | "completed" | "failed" | "denied";
    input?: string;
    output?: string;
  }

  interface Approval {
    id: string;
    tool: string;
    input: string;
    state: "pending" | "allowed" | "denied" | "expired";
    by?: string;
    reason?: string;
    askedAt?: string;
    expiresAt?: string;
  }

  /** The console's own: an approval, with the turn that asks. */
  type PendingApproval = Approval & { turn: string; account: string; conversation: string };

  interface Attempt {
    model: string;
    worker?: string;
    error?: Failure;
    tools?: Tool[];
    sideEffects?: boolean;
    startedAt?: string;
    finishedAt?: string;
  }

  interface Turn {
    id: string;
    account: string;
    conversation: string;
    state: State;
    text: string;
    preview?: string;
    model?: string;
    agent?: string;
    worker?: string;
    user?: string;
    session?: { resumed: boolean; reason?: string };
    usage?: Usage;
    attempts: Attempt[];
    error?: Failure;
    stopReason?: "end" | "tool_calls" | "stop" | "length";
    stopText?: string;
    toolCalls?: ToolCall[];
    ignored?: string[];
    approvals?: Approval[];
    replayOf?: string;
    replayedBy?: string;
    waiting?: string;
    createdAt: string;
    finishedAt?: string;
  }

  type Event = { cursor: string } & (
    | { type: "attempt" | "message" | "discard" }
    | { type: "status" | "delta" | "thinking"; text?: string }
    | { type: "tool"; tool: Tool }
    | { type: "approval"; approval: Approval }
    | { type: "done"; turn: Turn }
  );

  interface Lane {
    name: string;
    width: number;
    paused: boolean;
    waiting: number;
    running: number;
    waitSeconds: number;
    workers: number;
    problem?: string;
  }

  interface Member {
    id: string;
    name: string;
    version: string;
    startedAt: string;
    slots?: number;
    running?: number;
    draining?: boolean;
    offers?: Offer[];
    agents?: string[];
    missingWorkspaces?: string[];
  }

  interface Account {
    name: string;
    running: number;
    waiting: number;
    weight: number;
    maxRunning?: number;
    maxWaiting?: number;
    tokensToday: number;
    tokensPerDay?: number;
  }

  interface Status {
    lanes: Lane[];
    workers: Member[];
    dispatchers: Member[];
    cooldowns: Cooldown[];
    lost?: LostWorker[];
    accounts?: Account[];
    asking: number;
    warnings: string[];
  }
}
