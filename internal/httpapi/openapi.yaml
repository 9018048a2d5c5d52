openapi: 3.1.0
info:
  title: Turnpike
  version: "1"
  description: Durable chat turns on AI command-line tools. Every dispatcher serves all of it.
security:
  - token: []
  - apiKey: []

paths:
  /v1/turns:
    post:
      operationId: submitTurn
      summary: Store a turn. It runs whether or not the caller stays.
      parameters:
        - {name: wait, in: query, description: "Answer once the turn has finished, in whatever state.", schema: {type: boolean}}
        - $ref: "#/components/parameters/Account"
        - {name: Idempotency-Key, in: header, description: Used as `key` if the body has none., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Request"}}
      responses:
        "200": {$ref: "#/components/responses/Turn"}
        "202": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listTurns
      summary: List open turns and then finished ones, each newest first.
      parameters:
        - name: account
          in: query
          description: For the operator, who otherwise gets every account.
          schema: {type: string}
        - {name: conversation, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: class, in: query, schema: {$ref: "#/components/schemas/Class"}}
        - $ref: "#/components/parameters/Since"
        - {name: until, in: query, description: "Only turns that finished before this time or date, or that are open and were accepted before it.", schema: {type: string}}
        - {name: prefix, in: query, description: How the conversations' names start., schema: {type: string}}
        - {name: priority, in: query, schema: {$ref: "#/components/schemas/Priority"}}
        - {name: user, in: query, schema: {type: string}}
        - {name: model, in: query, description: "`provider/model`, or a provider.", schema: {type: string}}
        - {name: asking, in: query, description: Only the turns that have a pending approval., schema: {type: boolean}}
        - {name: forward, in: query, description: "Finished turns only, oldest first, with a cursor that never runs out.", schema: {type: boolean}}
        - {name: brief, in: query, description: Leave out each turn's text., schema: {type: boolean}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
      responses:
        "200":
          description: One page. It may be short, or even empty, before the listing ends.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Page"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}:
    get:
      operationId: getTurn
      summary: Read a turn as it stands.
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/request:
    get:
      operationId: getRequest
      summary: Read a turn's whole request.
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200":
          description: The request as it was sent, with its key, and each image's true type.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Request"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/events:
    get:
      operationId: watchTurn
      summary: Follow a turn until its `done` event.
      parameters:
        - $ref: "#/components/parameters/ID"
        - {name: Last-Event-ID, in: header, description: Resume after this cursor., schema: {type: string}}
        - {name: cursor, in: query, description: Used if the header is absent., schema: {type: string}}
      responses:
        "200":
          description: Server-sent events whose `id` is the cursor and whose name is the type. The schema is that of each `data`.
          content:
            text/event-stream:
              schema:
                oneOf: [$ref: "#/components/schemas/Event", $ref: "#/components/schemas/Error"]
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/cancel:
    post:
      operationId: cancelTurn
      summary: Stop a waiting or running turn. A finished one is returned as it is.
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/approvals/{approval}:
    post:
      operationId: decideApproval
      summary: Allow or deny a tool call that waits. For the operator, and for the turn's account if it has `approve`.
      description: Only the first answer counts. Another, or one that comes after the approval has expired, gets 409.
      parameters:
        - $ref: "#/components/parameters/ID"
        - {name: approval, in: path, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Decision"}}
      responses:
        "200": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/{id}/replay:
    post:
      operationId: replayTurn
      summary: Run a failed or cancelled turn again, at most once.
      parameters: [$ref: "#/components/parameters/ID"]
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/ReplayOptions"}}
      responses:
        "200":
          description: The replay, or why there is none.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Replayed"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queue/cancel:
    post:
      operationId: cancelQueued
      summary: Cancel the waiting messages that match, newest first. Running turns go on.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/CancelQueued"}}
      responses:
        "200":
          description: What one call got through. While `more` is true, repeat it with `next` as `cursor`.
          content:
            application/json: {schema: {$ref: "#/components/schemas/CancelledPage"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/usage:
    get:
      operationId: getUsage
      summary: Count turns and tokens. The operator gets those of every account.
      parameters:
        - $ref: "#/components/parameters/Since"
        - {name: by, in: query, description: "Any of account, model, user and day, with commas between.", schema: {type: string, default: "account,model"}}
      responses:
        "200":
          description: A row for each combination of the keys.
          content:
            application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations:
    get:
      operationId: listConversations
      summary: List conversations, starting with the one that was active last.
      parameters:
        - {name: account, in: query, description: "For the operator: another account, or `*` for all.", schema: {type: string}}
        - {name: prefix, in: query, description: How the names start., schema: {type: string}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
      responses:
        "200":
          description: One page. It may be short, or even empty, before the listing ends.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ConversationPage"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}:
    delete:
      operationId: forgetConversation
      summary: Cancel the conversation's open turns, and queue a turn that erases it everywhere.
      parameters: [$ref: "#/components/parameters/ID", $ref: "#/components/parameters/Account", $ref: "#/components/parameters/Key"]
      responses:
        "202": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}/reset:
    post:
      operationId: resetConversation
      summary: Queue a turn after which the conversation starts blank.
      parameters: [$ref: "#/components/parameters/ID", $ref: "#/components/parameters/Account", $ref: "#/components/parameters/Key"]
      responses:
        "202": {$ref: "#/components/responses/Turn"}
        default: {$ref: "#/components/responses/Error"}
  /v1/chat/completions:
    post:
      operationId: createChatCompletion
      summary: OpenAI's Chat Completions.
      parameters: [$ref: "#/components/parameters/ChatKey", $ref: "#/components/parameters/ChatPriority"]
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}
      responses:
        "200":
          description: The answer, or with `stream` its chunks and then `[DONE]`.
          headers:
            X-Request-Id: {$ref: "#/components/headers/RequestID"}
            X-Turnpike-Ignored: {$ref: "#/components/headers/Ignored"}
            X-Turnpike-Omitted-Images: {$ref: "#/components/headers/OmittedImages"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Completion"}}
            text/event-stream:
              schema:
                oneOf: [$ref: "#/components/schemas/Completion", $ref: "#/components/schemas/Error"]
        default: {$ref: "#/components/responses/Error"}
  /v1/responses:
    post:
      operationId: createResponse
      summary: OpenAI's Responses.
      parameters: [$ref: "#/components/parameters/ChatKey", $ref: "#/components/parameters/ChatPriority"]
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ResponseRequest"}}
      responses:
        "200": {$ref: "#/components/responses/Response"}
        default: {$ref: "#/components/responses/Error"}
  /v1/responses/{id}:
    get:
      operationId: getResponse
      summary: Read one of the account's responses as it stands, or stream it.
      parameters:
        - $ref: "#/components/parameters/ID"
        - {name: stream, in: query, schema: {type: boolean}}
        - {name: starting_after, in: query, description: The `sequence_number` of the last event that the caller has., schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Response"}
        default: {$ref: "#/components/responses/Error"}
  /v1/responses/{id}/cancel:
    post:
      operationId: cancelResponse
      summary: Stop a response. One that has ended stays as it is.
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200": {$ref: "#/components/responses/Response"}
        default: {$ref: "#/components/responses/Error"}
  /v1/messages:
    post:
      operationId: createMessage
      summary: Anthropic's Messages.
      parameters: [$ref: "#/components/parameters/ChatKey", $ref: "#/components/parameters/ChatPriority"]
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/AnthropicRequest"}}
      responses:
        "200":
          description: The answer, or with `stream` its events.
          headers:
            Request-Id: {$ref: "#/components/headers/RequestID"}
            X-Turnpike-Ignored: {$ref: "#/components/headers/Ignored"}
            X-Turnpike-Omitted-Images: {$ref: "#/components/headers/OmittedImages"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/AnthropicMessage"}}
            text/event-stream:
              schema:
                oneOf: [$ref: "#/components/schemas/AnthropicEvent", $ref: "#/components/schemas/AnthropicError"]
        default:
          description: The call was refused, or its turn gave no answer.
          content:
            application/json: {schema: {$ref: "#/components/schemas/AnthropicError"}}
  /v1/models:
    get:
      operationId: listModels
      summary: List the account's usable models, aliases and agents.
      parameters: [$ref: "#/components/parameters/AnthropicVersion"]
      responses:
        "200":
          description: The default model comes first.
          content:
            application/json:
              schema:
                oneOf: [$ref: "#/components/schemas/ModelList", $ref: "#/components/schemas/AnthropicModelList"]
        default: {$ref: "#/components/responses/Error"}
  /v1/models/{id}:
    get:
      operationId: getModel
      summary: Read one entry of the list.
      parameters: [$ref: "#/components/parameters/ID", $ref: "#/components/parameters/AnthropicVersion"]
      responses:
        "200":
          description: The entry.
          content:
            application/json:
              schema:
                oneOf: [$ref: "#/components/schemas/Model", $ref: "#/components/schemas/AnthropicModel"]
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: getStatus
      summary: Describe the fleet. Needs the operator's token.
      responses:
        "200":
          description: The fleet as this dispatcher sees it.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/lanes/{name}/pause:
    post:
      operationId: pauseLane
      summary: Hold a lane's waiting turns. Needs the operator's token.
      parameters: [$ref: "#/components/parameters/Lane"]
      responses:
        "200": {$ref: "#/components/responses/Lane"}
        default: {$ref: "#/components/responses/Error"}
  /v1/lanes/{name}/resume:
    post:
      operationId: resumeLane
      summary: Undo a pause. Needs the operator's token.
      parameters: [$ref: "#/components/parameters/Lane"]
      responses:
        "200": {$ref: "#/components/responses/Lane"}
        default: {$ref: "#/components/responses/Error"}
  /v1/activity:
    get:
      operationId: getActivity
      summary: Count the last hour's turns, minute by minute. Needs the operator's token.
      responses:
        "200":
          description: The minutes since this dispatcher started, up to 60, oldest first.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Activity"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cooldowns/end:
    post:
      operationId: endCooldowns
      summary: End a provider's cooldowns early, on all of its logins. Needs the operator's token.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/EndCooldowns"}}
      responses:
        "200":
          description: The workers have confirmed the end.
          content:
            application/json: {schema: {$ref: "#/components/schemas/EndedCooldowns"}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: getHealth
      summary: Succeeds while the process serves HTTP.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
  /readyz:
    get:
      operationId: getReadiness
      summary: Succeeds while the store takes new turns and the process is not stopping. Needs no worker.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        "503": {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics. Needs the operator's token.
      responses:
        "200":
          description: The text exposition format.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This file.
      responses:
        "200":
          description: OpenAPI 3.1.
          content:
            application/yaml: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: X-Api-Key}

  parameters:
    ID: {name: id, in: path, required: true, schema: {type: string}}
    Key: {name: Idempotency-Key, in: header, description: A repeat returns the first turn and spares all later ones., schema: {type: string}}
    Since: {name: since, in: query, description: "An RFC 3339 time, or a date in UTC.", schema: {type: string}}
    Lane: {name: name, in: path, required: true, schema: {type: string}}
    Account: {name: account, in: query, description: "For the operator, to act in another account.", schema: {type: string}}
    ChatKey: {name: Idempotency-Key, in: header, description: "A repeat returns the first turn, and hanging up does not cancel it.", schema: {type: string}}
    ChatPriority: {name: X-Turnpike-Priority, in: header, description: The turn's priority., schema: {type: string, enum: [normal, batch]}}
    AnthropicVersion: {name: Anthropic-Version, in: header, description: With any value the reply and its errors have Anthropic's shape., schema: {type: string}}

  headers:
    RequestID: {description: The turn's id., schema: {type: string}}
    Ignored: {description: "The request's fields that had no effect, with commas between them.", schema: {type: string}}
    OmittedImages: {description: How many of the oldest images a new session was not given., schema: {type: integer}}

  responses:
    Response:
      description: The response, or with `stream` its events.
      headers:
        X-Request-Id: {$ref: "#/components/headers/RequestID"}
        X-Turnpike-Ignored: {$ref: "#/components/headers/Ignored"}
        X-Turnpike-Omitted-Images: {$ref: "#/components/headers/OmittedImages"}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Response"}}
        text/event-stream: {schema: {$ref: "#/components/schemas/ResponseEvent"}}
    Turn:
      description: The turn.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Turn"}}
    Lane:
      description: The lane.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Lane"}}
    Health:
      description: All is well.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Health"}}
    Error:
      description: The call was refused, or a chat's turn gave no answer.
      headers:
        Retry-After: {description: Seconds until a retry may succeed., schema: {type: integer}}
        X-Should-Retry: {description: "`false` if a retry would be useless or unsafe.", schema: {type: string}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}

  schemas:
    Request:
      type: object
      additionalProperties: false
      properties:
        message: {type: string, description: "Required unless there are images, files or tool results."}
        conversation: {type: string, description: "Any name. Without one, the turn opens a new conversation."}
        key: {type: string, description: "Within a conversation, the same key returns the same turn."}
        model: {type: string, description: "`provider/model` or an alias."}
        fallbacks: {type: array, items: {type: string}, description: Replace the configured ones. An empty list means none.}
        system: {type: string}
        images: {type: array, items: {$ref: "#/components/schemas/Image"}}
        think: {type: string, enum: ["off", minimal, low, adaptive, medium, high, xhigh, max]}
        agent: {type: string}
        channel: {type: string}
        history: {type: array, items: {$ref: "#/components/schemas/Message"}, description: Seeds a new conversation.}
        fork: {type: string, description: A successful turn of another conversation. The new one starts as a copy of that as it was then.}
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
        tools: {type: array, items: {$ref: "#/components/schemas/Function"}, description: The functions that the model may call in this turn.}
        toolChoice:
          oneOf:
            - {type: string, enum: [auto, none, required]}
            - {type: object, additionalProperties: false, required: [name], properties: {name: {type: string}}}
        toolResults: {type: array, items: {$ref: "#/components/schemas/ToolResult"}, description: One for each call with which the turn before ended.}
        schema: {type: object, additionalProperties: true, description: A JSON Schema that the answer must fit.}
        stop: {type: array, items: {type: string, minLength: 1}, description: The answer ends before the first of these texts.}
        maxTokens: {type: integer}
        sampling: {$ref: "#/components/schemas/Sampling"}
        after: {type: string, description: The turn that this one must directly follow.}
        metadata: {description: Any JSON value nested at most 100 deep. The turn echoes it.}
        timeoutSeconds: {type: integer}
        retrySeconds: {type: integer, default: 600, description: How long to keep trying through rate limits and outages.}
        priority: {$ref: "#/components/schemas/Priority"}
        user: {type: string, description: The caller's name for the person behind the turn. Usage is counted by it.}
        stateless: {type: boolean, description: Run without tools and keep no session.}
        approvals: {type: boolean, description: Someone is there to decide whether a tool call may run.}
        attended: {type: boolean, description: "Only the waiting caller will read the answer, so a bulk replay skips the turn."}
        wholeHistory: {type: boolean, description: Fail with context_overflow rather than leave earlier messages out of the prompt.}
    Image:
      type: object
      required: [data]
      properties:
        mimeType: {type: string}
        data: {type: string, contentEncoding: base64}
    Message:
      type: object
      required: [role, content]
      properties:
        role: {type: string, enum: [user, assistant]}
        content: {type: string}
        toolCalls: {type: array, items: {$ref: "#/components/schemas/ToolCall"}, description: Those with which an assistant's message ended.}
        toolResults: {type: array, items: {$ref: "#/components/schemas/ToolResult"}, description: A user's answers to the calls of the message before.}
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
    File:
      type: object
      description: A PDF, or text in UTF-8.
      required: [name, data]
      properties:
        name: {type: string}
        mimeType: {type: string}
        data: {type: string, contentEncoding: base64}
    Function:
      type: object
      required: [name]
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9_.-]{1,128}$"}
        description: {type: string}
        parameters: {type: object, additionalProperties: true, description: "The JSON Schema of the arguments, which are an object."}
    ToolCall:
      type: object
      required: [id, name, arguments]
      properties:
        id: {type: string}
        name: {type: string}
        arguments: {type: object, additionalProperties: true}
    ToolResult:
      type: object
      required: [id, content]
      properties:
        id: {type: string, description: The call's.}
        content: {type: string}
        isError: {type: boolean}
    Sampling:
      type: object
      properties:
        temperature: {type: number, minimum: 0, maximum: 2}
        topP: {type: number, minimum: 0, maximum: 1}
        topK: {type: integer, minimum: 0}
        seed: {type: integer}
        frequencyPenalty: {type: number, minimum: -2, maximum: 2}
        presencePenalty: {type: number, minimum: -2, maximum: 2}
        parallelToolCalls: {type: boolean, description: "If false, asks for at most one call in an answer."}
    Priority: {type: string, enum: [normal, batch], description: A batch turn yields to the normal turns of its account.}
    State: {type: string, enum: [queued, running, succeeded, failed, cancelled]}
    Class:
      type: string
      enum: [auth, billing, rate_limit, overloaded, server_error, timeout, model_not_found, context_overflow, unavailable, format, interrupted, invalid, unknown]
    Turn:
      type: object
      required: [id, account, conversation, state, text, attempts, createdAt]
      properties:
        id: {type: string}
        account: {type: string}
        conversation: {type: string}
        state: {$ref: "#/components/schemas/State"}
        text: {type: string, description: "All that the model said, as it was streamed, with a blank line between messages."}
        lastMessage: {type: string, description: "The last of those messages, if it differs from `text`."}
        stopReason: {type: string, enum: [end, tool_calls, stop, length], description: Why a successful turn's answer ended.}
        stopText: {type: string, description: The stop text that ended it.}
        toolCalls: {type: array, items: {$ref: "#/components/schemas/ToolCall"}, description: The calls that wait for their results.}
        ignored: {type: array, items: {type: string}, description: The fields of the request that `model` cannot honour.}
        preview: {type: string, description: The start of the user's message.}
        model: {type: string, description: "The one that answered, is running, or is next."}
        agent: {type: string}
        worker: {type: string}
        metadata: {description: The request's.}
        session: {$ref: "#/components/schemas/Session"}
        usage: {$ref: "#/components/schemas/Usage"}
        attempts: {type: array, items: {$ref: "#/components/schemas/Attempt"}}
        error: {$ref: "#/components/schemas/Failure"}
        approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}, description: Oldest first.}
        replayOf: {type: string}
        replayedBy: {type: string, description: The replay of a failed or cancelled turn. Set in a get and in a listing.}
        priority: {$ref: "#/components/schemas/Priority"}
        user: {type: string}
        waiting: {type: string, description: "What a queued turn waits for, or that a running one waits for an approval."}
        order: {type: integer, description: Rises with the moment of acceptance. A replay has its original's.}
        createdAt: {type: string, format: date-time}
        startedAt: {type: string, format: date-time}
        finishedAt: {type: string, format: date-time}
    Session:
      type: object
      required: [id, resumed]
      properties:
        id: {type: string}
        resumed: {type: boolean}
        warm: {type: boolean, description: The CLI was still running from the turn before.}
        portable: {type: boolean, description: The session is stored up to this turn. Another host or a fork can resume it.}
        reason:
          type: string
          description: Why an earlier session was not resumed.
          enum: [reset, transcript-missing, auth-changed, agent-changed, provider-changed, forked, host-changed, session-expired, context-overflow, history-rejected, answer-cut, no-session]
    Usage:
      type: object
      required: [input, output, cacheRead, cacheWrite]
      properties:
        input: {type: integer, description: Without the cached tokens.}
        output: {type: integer}
        cacheRead: {type: integer}
        cacheWrite: {type: integer}
    Attempt:
      type: object
      required: [model]
      properties:
        model: {type: string}
        worker: {type: string, description: Absent if the model was skipped.}
        cliVersion: {type: string}
        error: {$ref: "#/components/schemas/Failure"}
        tools: {type: array, items: {$ref: "#/components/schemas/Tool"}}
        sideEffects: {type: boolean, description: The attempt may have changed something outside the conversation.}
        startedAt: {type: string, format: date-time}
        finishedAt: {type: string, format: date-time}
    Failure:
      type: object
      required: [class, message]
      properties:
        class: {$ref: "#/components/schemas/Class"}
        message: {type: string}
        retryAt: {type: string, format: date-time}
    Tool:
      type: object
      required: [name, status]
      properties:
        id: {type: string}
        name: {type: string}
        status: {type: string, enum: [started, completed, failed, denied]}
        sideEffects: {type: boolean}
        input: {type: string, description: "The command, the path and diff, or the arguments. A long one loses its middle."}
        output: {type: string, description: "The start and end of what the call gave back. A listing leaves it out."}
    Approval:
      type: object
      required: [id, tool, input, state]
      properties:
        id: {type: string}
        tool: {type: string}
        input: {type: string, description: "All that the call would do, with secrets redacted. It is whole while pending."}
        state: {type: string, enum: [pending, allowed, denied, expired]}
        by: {type: string, description: The account that answered.}
        reason: {type: string, description: "The answer's reason, or why the approval expired."}
        askedAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}
    Event:
      type: object
      required: [cursor, type]
      properties:
        cursor: {type: string}
        type: {type: string, enum: [status, attempt, message, delta, discard, thinking, tool, approval, done]}
        text: {type: string}
        model: {type: string}
        worker: {type: string}
        tool: {$ref: "#/components/schemas/Tool"}
        approval: {$ref: "#/components/schemas/Approval"}
        turn: {$ref: "#/components/schemas/Turn"}
    Page:
      type: object
      required: [turns, more]
      properties:
        turns: {type: array, items: {$ref: "#/components/schemas/Turn"}}
        next: {type: string}
        more: {type: boolean, description: Another page is worth asking for now.}
    ConversationPage:
      type: object
      required: [conversations, more]
      properties:
        conversations: {type: array, items: {$ref: "#/components/schemas/Conversation"}}
        next: {type: string}
        more: {type: boolean}
    Conversation:
      type: object
      required: [account, conversation, turns, lastTurn, lastActiveAt]
      properties:
        account: {type: string}
        conversation: {type: string, description: Its name.}
        turns: {type: integer, description: In any state.}
        lastTurn: {type: string, description: The turn that changed last.}
        lastActiveAt: {type: string, format: date-time}
    CancelQueued:
      type: object
      additionalProperties: false
      description: The fields of a listing. With none, all of the caller's own waiting messages are cancelled.
      properties:
        account: {type: string, description: "For the operator: another account, or `*` for all."}
        conversation: {type: string}
        prefix: {type: string, description: How the conversations' names start.}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        priority: {$ref: "#/components/schemas/Priority"}
        user: {type: string}
        model: {type: string, description: "`provider/model`, or a provider."}
        cursor: {type: string, description: The `next` of the call before.}
        dryRun: {type: boolean, description: Find the turns and cancel none.}
        state: {type: string, const: queued}
        class: {type: string, description: Refused.}
        asking: {type: boolean, description: "Matches nothing, since a turn that asks is running."}
        forward: {type: boolean, const: false}
        brief: {type: boolean, description: Has no effect.}
        limit: {type: integer, description: Has no effect.}
    CancelledPage:
      type: object
      required: [ids, more]
      properties:
        ids: {type: array, items: {type: string}}
        next: {type: string}
        more: {type: boolean}
    UsageReport:
      type: object
      required: [rows]
      properties:
        rows: {type: array, items: {$ref: "#/components/schemas/UsageRow"}}
    UsageRow:
      type: object
      required: [turns, failed, input, output, cacheRead, cacheWrite]
      properties:
        account: {type: string}
        model: {type: string}
        user: {type: string}
        day: {type: string, format: date, description: In UTC.}
        turns: {type: integer, description: Finished turns.}
        failed: {type: integer}
        input: {type: integer, description: "Tokens of all attempts, without the cached ones."}
        output: {type: integer}
        cacheRead: {type: integer}
        cacheWrite: {type: integer}
    Decision:
      type: object
      additionalProperties: false
      required: [allow]
      properties:
        allow: {type: boolean}
        reason: {type: string, description: "At most 1,000 bytes. That of a denial is told to the model."}
    ReplayOptions:
      type: object
      additionalProperties: false
      properties:
        model: {type: string, description: "Replaces the original's model. If the original gave `fallbacks`, even none, the replay has none."}
        cautious: {type: boolean, description: Skip a turn that a bulk replay would leave alone.}
        dryRun: {type: boolean}
    Replayed:
      type: object
      properties:
        turn: {$ref: "#/components/schemas/Turn"}
        skipped: {type: string, enum: [already-replayed, interrupted, conversation-moved-on, caller-gone]}
    Status:
      type: object
      required: [lanes, workers, dispatchers, cooldowns, warnings]
      properties:
        lanes: {type: array, items: {$ref: "#/components/schemas/Lane"}}
        workers: {type: array, items: {$ref: "#/components/schemas/Process"}}
        dispatchers: {type: array, items: {$ref: "#/components/schemas/Process"}}
        cooldowns: {type: array, items: {$ref: "#/components/schemas/Cooldown"}}
        lost: {type: array, items: {$ref: "#/components/schemas/LostWorker"}, description: The workers that died in the last hour.}
        accounts: {type: array, items: {$ref: "#/components/schemas/AccountStatus"}, description: The 200 busiest.}
        asking: {type: integer, description: How many turns have a pending approval.}
        warnings: {type: array, items: {type: string}}
    LostWorker:
      type: object
      required: [name, lastHeardAt]
      properties:
        name: {type: string}
        lastHeardAt: {type: string, format: date-time}
        killed: {type: boolean, description: Its process is known to be dead. Otherwise it has fallen silent.}
    AccountStatus:
      type: object
      required: [name, running, waiting, weight, tokensToday]
      properties:
        name: {type: string}
        running: {type: integer}
        waiting: {type: integer}
        weight: {type: integer}
        maxRunning: {type: integer}
        maxWaiting: {type: integer}
        tokensToday: {type: integer, description: "Of all kinds, since midnight in UTC."}
        tokensPerDay: {type: integer}
    Activity:
      type: object
      required: [minutes]
      properties:
        minutes: {type: array, items: {$ref: "#/components/schemas/Minute"}}
    Minute:
      type: object
      required: [at, finished, failed, started, waitSeconds]
      properties:
        at: {type: string, format: date-time}
        finished: {type: integer, description: Turns that ended in any state.}
        failed: {type: integer}
        started: {type: integer, description: Attempts that began.}
        waitSeconds: {type: number, description: "How long those attempts had waited, added up."}
    EndCooldowns:
      type: object
      additionalProperties: false
      required: [provider]
      properties:
        provider: {type: string}
        model: {type: string, description: "A cooldown's `model`. Only that model's cooldowns end then."}
    EndedCooldowns:
      type: object
      required: [ended]
      properties:
        ended: {type: array, items: {$ref: "#/components/schemas/Cooldown"}}
    Lane:
      type: object
      required: [name, width, paused, waiting, running, waitSeconds, workers]
      properties:
        name: {type: string}
        width: {type: integer, description: How many turns may run at once; 0 means any number.}
        paused: {type: boolean}
        waiting: {type: integer}
        running: {type: integer}
        waitSeconds: {type: number, description: How long the oldest waiting turn has waited.}
        workers: {type: integer}
        problem: {type: string, description: "Why the oldest waiting turn cannot start, or on a provider's empty lane why none could."}
        unused: {type: boolean, description: "The provider is only bundled: no config names it, no worker has it and no turn is on it."}
    Process:
      type: object
      required: [id, name, version, config, startedAt]
      properties:
        id: {type: string}
        name: {type: string}
        version: {type: string}
        config: {type: string, description: A digest of the routing in its config.}
        startedAt: {type: string, format: date-time}
        slots: {type: integer}
        running: {type: integer}
        draining: {type: boolean}
        offers: {type: array, items: {$ref: "#/components/schemas/Offer"}}
        agents: {type: array, items: {type: string}}
        missingWorkspaces: {type: array, items: {type: string}, description: The agents whose workspace the worker lacks.}
    Offer:
      type: object
      required: [provider]
      properties:
        provider: {type: string}
        cliVersion: {type: string}
        identity: {type: string, description: A hash of the login or key.}
        problem: {type: string, description: Why the worker cannot run the backend.}
        checking: {type: boolean, description: The worker does not know yet whether it can.}
        absent: {type: boolean, description: The backend is bundled and neither installed nor configured there.}
        noLogin: {type: boolean, description: The worker found no login for the backend.}
    Cooldown:
      type: object
      required: [provider, identity, class, message, until]
      properties:
        provider: {type: string}
        identity: {type: string}
        model: {type: string, description: The model that rests. Absent if the whole login does.}
        class: {$ref: "#/components/schemas/Class"}
        message: {type: string}
        until: {type: string, format: date-time}
    Health:
      type: object
      required: [status]
      properties:
        status: {type: string, const: ok}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties:
            message: {type: string}
            type: {type: string, enum: [invalid_request_error, rate_limit_error, server_error]}
            code: {type: string, description: "A refusal's code, or the class of a turn's failure."}
            turn: {type: string}
    ChatRequest:
      type: object
      description: Any other field is ignored and named in `X-Turnpike-Ignored`.
      required: [messages]
      properties:
        model: {type: string, description: "A model or alias, `agent:NAME`, `stateless` or `stateless:MODEL`."}
        messages: {type: array, description: "As OpenAI defines them, with text, data-URL images, files, calls and results."}
        stream: {type: boolean}
        stream_options:
          type: object
          properties:
            include_usage: {type: boolean}
        reasoning_effort: {type: string, enum: [none, "off", minimal, low, adaptive, medium, high, xhigh, max]}
        user: {type: string, description: Keeps one person's chats apart from another's.}
        service_tier: {type: string, description: "`flex` gives the turn the priority `batch`."}
        safety_identifier: {type: string, description: As `user`.}
        "n": {type: integer, maximum: 1}
        tools: {type: array, description: Only of the type `function`.}
        tool_choice: {description: "`auto`, `none`, `required`, one function, or `allowed_tools`."}
        parallel_tool_calls: {type: boolean}
        response_format: {description: "Of the type `text`, `json_object` or `json_schema`."}
        stop: {description: "A string, or an array of them."}
        max_tokens: {type: integer, minimum: 1}
        max_completion_tokens: {type: integer, minimum: 1}
        temperature: {type: number}
        top_p: {type: number}
        top_k: {type: integer}
        seed: {type: integer}
        frequency_penalty: {type: number}
        presence_penalty: {type: number}
        function_call: {description: Refused if it forces a call.}
        logprobs: {type: boolean, const: false}
        modalities: {type: array, items: {type: string, const: text}}
        web_search_options: {description: Refused.}
    CompletionCall:
      type: object
      required: [id, type, function]
      properties:
        index: {type: integer, description: Only in a chunk.}
        id: {type: string}
        type: {type: string, const: function}
        function:
          required: [name, arguments]
          properties:
            name: {type: string}
            arguments: {type: string, description: A whole JSON object.}
    Completion:
      type: object
      required: [id, object, created, model, choices]
      properties:
        id: {type: string, description: "`chatcmpl-` and the turn's id."}
        object: {type: string, enum: [chat.completion, chat.completion.chunk]}
        created: {type: integer}
        model: {type: string, description: The one that answered.}
        choices:
          type: array
          items:
            type: object
            required: [index, finish_reason]
            properties:
              index: {type: integer}
              message:
                type: object
                required: [role, content]
                properties:
                  role: {type: string, const: assistant}
                  content: {description: "The text, or null if there are only calls."}
                  tool_calls: {type: array, items: {$ref: "#/components/schemas/CompletionCall"}}
              delta:
                type: object
                properties:
                  role: {type: string, const: assistant}
                  content: {type: string}
                  reasoning_content: {type: string}
                  tool_calls: {type: array, items: {$ref: "#/components/schemas/CompletionCall"}}
              finish_reason: {enum: [stop, length, tool_calls, null]}
        usage:
          type: object
          required: [prompt_tokens, completion_tokens, total_tokens]
          properties:
            prompt_tokens: {type: integer, description: With the cached tokens.}
            completion_tokens: {type: integer}
            total_tokens: {type: integer}
            prompt_tokens_details:
              type: object
              properties:
                cached_tokens: {type: integer}
    ResponseRequest:
      type: object
      description: Any other field is ignored and named in `X-Turnpike-Ignored`.
      required: [input]
      properties:
        model: {type: string, description: As in a ChatRequest.}
        input: {description: "A string, or items of the types `message`, `function_call`, `function_call_output`, `reasoning` and `item_reference`."}
        instructions: {type: string, description: Holds for this response alone.}
        previous_response_id: {type: string, description: Any of the account's responses that has an answer.}
        stream: {type: boolean}
        store: {type: boolean, default: true, description: "If false, the response cannot be looked up. Its turn is still stored."}
        background: {type: boolean, description: "Answer at once, and run whether or not the caller stays."}
        metadata: {description: "An object of strings, which the response repeats."}
        user: {type: string}
        safety_identifier: {type: string}
        service_tier: {type: string, description: "`flex` gives the turn the priority `batch`."}
        tools: {type: array, description: Only of the type `function`.}
        tool_choice: {description: "`auto`, `none`, `required`, one function, or `allowed_tools`."}
        parallel_tool_calls: {type: boolean}
        text:
          type: object
          properties:
            format: {description: "Of the type `text`, `json_object` or `json_schema`."}
        reasoning:
          type: object
          properties:
            effort: {type: string}
            summary: {type: string}
        max_output_tokens: {type: integer, minimum: 1}
        temperature: {type: number}
        top_p: {type: number}
        truncation: {type: string, description: Only `disabled` is honoured.}
        conversation: {description: Refused.}
        prompt: {description: Refused.}
    Response:
      type: object
      required: [id, object, created_at, status, model, output, error, incomplete_details, tools, tool_choice]
      properties:
        id: {type: string, description: "`resp_` and the turn's id."}
        object: {type: string, const: response}
        created_at: {type: integer}
        completed_at: {description: A Unix time or null.}
        status: {type: string, enum: [queued, in_progress, completed, incomplete, failed, cancelled]}
        error: {description: "For a failed response, the failure's class as `code`, and a `message`."}
        incomplete_details: {description: "For an incomplete response, the `reason` `max_output_tokens`."}
        model: {type: string}
        output: {type: array, items: {$ref: "#/components/schemas/ResponseItem"}}
        usage: {description: "Once it has ended: `input_tokens` with the cached ones, `output_tokens` and `total_tokens`."}
        previous_response_id: {description: The request's or null.}
        background: {type: boolean}
        store: {type: boolean}
        metadata: {description: The request's.}
        instructions: {description: The request's or null.}
        tools: {type: array, description: Those that the model was offered.}
        tool_choice: {description: The request's.}
        parallel_tool_calls: {type: boolean}
        text: {description: The request's.}
        reasoning: {description: The request's `effort`.}
        max_output_tokens: {description: The request's or null.}
        temperature: {description: The request's or null.}
        top_p: {description: The request's or null.}
    ResponseItem:
      type: object
      required: [type, id]
      properties:
        type: {type: string, enum: [message, function_call, reasoning]}
        id: {type: string}
        status: {type: string, enum: [in_progress, completed, incomplete]}
        role: {type: string, const: assistant}
        content: {type: array, items: {$ref: "#/components/schemas/ResponsePart"}}
        summary: {type: array, items: {$ref: "#/components/schemas/ResponsePart"}}
        call_id: {type: string}
        name: {type: string}
        arguments: {type: string}
    ResponsePart:
      type: object
      required: [type, text]
      properties:
        type: {type: string, enum: [output_text, summary_text]}
        text: {type: string}
        annotations: {type: array, maxItems: 0}
        logprobs: {type: array, maxItems: 0}
    ResponseEvent:
      type: object
      required: [type, sequence_number]
      properties:
        type: {type: string, description: "As OpenAI names its events, with `keepalive` and `error`."}
        sequence_number: {type: integer}
        response: {$ref: "#/components/schemas/Response"}
        output_index: {type: integer}
        item_id: {type: string}
        content_index: {type: integer}
        summary_index: {type: integer}
        item: {$ref: "#/components/schemas/ResponseItem"}
        part: {$ref: "#/components/schemas/ResponsePart"}
        delta: {type: string}
        text: {type: string}
        logprobs: {type: array, maxItems: 0}
        name: {type: string}
        arguments: {type: string}
        code: {type: string}
        message: {type: string}
        error: {description: As in an Error.}
    AnthropicRequest:
      type: object
      description: Any other field is ignored and named in `X-Turnpike-Ignored`.
      required: [messages]
      properties:
        model: {type: string, description: As in a ChatRequest.}
        system: {description: "A string, or text blocks."}
        messages: {type: array, description: "With blocks of the types `text`, `image`, `document`, `tool_use`, `tool_result` and `thinking`."}
        stream: {type: boolean}
        metadata:
          type: object
          properties:
            user_id: {type: string}
        thread:
          type: object
          properties:
            type: {type: string, enum: [create, continue]}
            previous_message_id: {type: string}
        thinking:
          type: object
          properties:
            type: {type: string, enum: [enabled, adaptive, between_tools, disabled]}
            budget_tokens: {type: integer, description: Picks a thinking level.}
            display: {type: string}
        tools: {type: array, description: Only the caller's own.}
        tool_choice:
          type: object
          properties:
            type: {type: string, enum: [auto, any, tool, none]}
            name: {type: string}
            disable_parallel_tool_use: {type: boolean}
        output_config:
          type: object
          properties:
            effort: {type: string}
            format: {description: Of the type `json_schema`.}
        output_format: {description: As `output_config.format`.}
        stop_sequences: {type: array, items: {type: string}}
        max_tokens: {type: integer, minimum: 1}
        temperature: {type: number}
        top_p: {type: number}
        top_k: {type: integer}
        mcp_servers: {description: Refused.}
        container: {description: Refused.}
    AnthropicMessage:
      type: object
      required: [id, type, role, model, content, stop_reason, stop_sequence, usage]
      properties:
        id: {type: string, description: "`msg_` and the turn's id."}
        type: {type: string, const: message}
        role: {type: string, const: assistant}
        model: {type: string}
        content: {type: array, description: "Blocks of the types `thinking`, `text` and `tool_use`."}
        stop_reason: {enum: [end_turn, tool_use, stop_sequence, max_tokens, null]}
        stop_sequence: {description: The one that ended the answer or null.}
        usage: {$ref: "#/components/schemas/AnthropicUsage"}
    AnthropicUsage:
      type: object
      required: [input_tokens, output_tokens]
      properties:
        input_tokens: {type: integer, description: Without the cached tokens.}
        output_tokens: {type: integer}
        cache_read_input_tokens: {type: integer}
        cache_creation_input_tokens: {type: integer}
    AnthropicEvent:
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [message_start, content_block_start, content_block_delta, content_block_stop, message_delta, message_stop, ping]}
        message: {$ref: "#/components/schemas/AnthropicMessage"}
        index: {type: integer}
        content_block: {description: An empty block.}
        delta: {description: "More of a block, or the message's `stop_reason` and `stop_sequence`."}
        usage: {$ref: "#/components/schemas/AnthropicUsage"}
    AnthropicError:
      type: object
      required: [type, error]
      properties:
        type: {type: string, const: error}
        error:
          type: object
          required: [type, message]
          properties:
            type: {type: string, enum: [invalid_request_error, authentication_error, permission_error, not_found_error, request_too_large, rate_limit_error, api_error, timeout_error, overloaded_error]}
            message: {type: string}
            code: {type: string, description: As in an Error.}
            details: {description: Has the `error_code` `thread_not_found` if the thread to continue is gone.}
        request_id: {type: string, description: The turn that gave no answer.}
    AnthropicModelList:
      type: object
      required: [data, has_more]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/AnthropicModel"}}
        has_more: {type: boolean}
        first_id: {description: An id or null.}
        last_id: {description: An id or null.}
    AnthropicModel:
      type: object
      required: [type, id, display_name, created_at]
      properties:
        type: {type: string, const: model}
        id: {type: string}
        display_name: {type: string}
        created_at: {type: string}
    ModelList:
      type: object
      required: [object, data]
      properties:
        object: {type: string, const: list}
        data: {type: array, items: {$ref: "#/components/schemas/Model"}}
    Model:
      type: object
      required: [id, object, created, owned_by]
      properties:
        id: {type: string}
        object: {type: string, const: model}
        created: {type: integer}
        owned_by: {type: string}
