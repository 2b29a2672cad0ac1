// ortak's plugin for OpenCode. `ortak setup opencode` writes this file, and `--remove` deletes it.
// It tells `ortak hook` what each session does, and passes the answers on to the model.
// OpenCode 1 calls `server`, and OpenCode 2 calls `setup`.

import { execFile } from "node:child_process";

const PROGRAM = "ortak";
const TIMEOUT_MS = 10_000;

/** @typedef {Parameters<NonNullable<Hooks["experimental.chat.messages.transform"]>>[1]["messages"][number]} Message */
/** @typedef {import("@opencode-ai/plugin").Hooks} Hooks */
/** @typedef {Message["parts"][number]} Part */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {Promise<string>} root The session that it is a subagent of, or its own id.
 * @property {Promise<void>} queue Its last event, since OpenCode doesn't wait for all of them.
 * @property {string[]} unsaid What ortak has answered and the model has yet to get.
 * @property {Map<string, string>} said What was added to each part or message. OpenCode doesn't store that.
 * @property {Set<string>} calls The tool calls that haven't ended.
 * @property {Set<string>} uncut The calls whose results OpenCode 2 had yet to cut when they ended.
 */

/**
 * Never fails: without ortak, or outside a mounted checkout, the answer is empty. The warning is for the person.
 * @param {Record<string, unknown>} event
 * @returns {Promise<{ answer?: string, warning?: string }>}
 */
function hook(event) {
  return new Promise((resolve) => {
    const child = execFile(PROGRAM, ["hook", "opencode"], { cwd: "/", timeout: TIMEOUT_MS }, (_, answer, warning) =>
      resolve({ answer: answer?.trim(), warning: warning?.trim() }),
    );
    child.stdin?.on("error", () => resolve({})).end(JSON.stringify(event));
  }).catch(() => ({}));
}

/**
 * Keeps the sessions that work in one folder, and sends each one's events in order.
 * @param {string} directory
 * @param {(id: string) => Promise<string | undefined>} parentOf
 * @param {(warning: string) => void} warn
 * @param {(id: string, prompt: string) => Promise<unknown>} startTurn
 */
function connect(directory, parentOf, warn, startTurn) {
  /** @type {Map<string, Session>} */
  const sessions = new Map();

  /**
   * @param {string} id
   * @returns {Promise<string>}
   */
  async function rootOf(id) {
    const parent = await parentOf(id).catch(() => undefined);
    return parent ? rootOf(parent) : id;
  }

  /**
   * @param {string} id
   * @returns {Session}
   */
  function join(id) {
    let session = sessions.get(id);
    if (!session) {
      const queue = Promise.resolve();
      session = { id, root: rootOf(id), queue, unsaid: [], said: new Map(), calls: new Set(), uncut: new Set() };
      sessions.set(id, session);
      void send(session, "SessionStart", { source: "startup" });
    }
    return session;
  }

  /**
   * @param {Session} session
   * @param {string} name
   * @param {Record<string, unknown>} fields
   * @returns {Promise<void>}
   */
  function send(session, name, fields = {}) {
    session.queue = session.queue.then(async () => {
      const root = await session.root;
      const who = { session_id: root, agent_id: root === session.id ? undefined : session.id };
      const { answer, warning } = await hook({ hook_event_name: name, cwd: directory, ...who, ...fields });
      if (answer) {
        session.unsaid.push(answer);
      }
      if (warning) {
        warn(warning);
      }
    });
    return session.queue;
  }

  /**
   * @param {string} id
   * @param {string} name
   * @param {Record<string, unknown>} [fields]
   * @returns {Promise<void>}
   */
  async function sendIfKnown(id, name, fields) {
    const session = sessions.get(id);
    if (session) {
      await send(session, name, fields);
    }
  }

  /**
   * Ends a turn, and leaves a process behind that prints a prompt once the idle agent has news. It ends with the session.
   * @param {string} id
   * @returns {Promise<void>}
   */
  async function stop(id) {
    await sendIfKnown(id, "Stop");
    if ((await sessions.get(id)?.root) !== id) {
      return;
    }
    const waker = execFile(PROGRAM, ["hook", "opencode", "--wait"], { cwd: "/" }, (error, prompt) => {
      if (!error) {
        startTurn(id, prompt.trim()).catch(() => undefined);
      }
    });
    const event = { hook_event_name: "Stop", cwd: directory, session_id: id };
    waker.stdin?.on("error", () => undefined).end(JSON.stringify(event));
  }

  /**
   * @param {string} id
   * @returns {Promise<void>}
   */
  async function end(id) {
    await sendIfKnown(id, "SessionEnd");
    sessions.delete(id);
  }

  /** @returns {Promise<void>} */
  async function endAll() {
    await Promise.all([...sessions.keys()].map(end));
  }

  return { sessions, join, send, sendIfKnown, stop, end, endAll };
}

/**
 * Moves the session's news to the part or message with this id, behind what that has already.
 * @param {Session} session
 * @param {string} carrier
 * @returns {void}
 */
function attachNews(session, carrier) {
  if (session.unsaid.length > 0) {
    session.said.set(carrier, [session.said.get(carrier) ?? [], session.unsaid.splice(0)].flat().join("\n\n"));
  }
}

/**
 * @param {Part} part
 * @param {string} text
 * @returns {Part | undefined} A copy with the text at its end, if it is a part that the model reads.
 */
function extended(part, text) {
  if (part.type === "text" && !part.ignored) {
    return { ...part, text: `${part.text}\n\n${text}` };
  }
  if (part.type === "tool" && part.state.status === "error") {
    return { ...part, state: { ...part.state, error: `${part.state.error}\n\n${text}` } };
  }
  if (part.type === "tool" && part.state.status === "completed") {
    return { ...part, state: { ...part.state, output: `${part.state.output}\n\n${text}` } };
  }
  return undefined;
}

/** @type {import("@opencode-ai/plugin").Plugin} */
const server = async ({ client, directory }) => {
  /**
   * Each session's last agent and model. A prompt that named neither would go to the default agent, which may do more.
   * @type {Map<string, { agent: string, model: { providerID: string, modelID: string } }>}
   */
  const choices = new Map();
  const { sessions, join, send, sendIfKnown, stop, end, endAll } = connect(
    directory,
    async (id) => (await client.session.get({ path: { id } })).data?.parentID,
    (message) => void client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => undefined),
    (id, text) =>
      client.session.promptAsync({ path: { id }, body: { ...choices.get(id), parts: [{ type: "text", text }] } }),
  );

  /**
   * A tool that fails gets no `tool.execute.after`.
   * @param {Part} part
   * @returns {void}
   */
  function noteFailure(part) {
    const session = sessions.get(part.sessionID);
    if (part.type === "tool" && part.state.status === "error" && session?.calls.delete(part.callID)) {
      void send(session, "PostToolUseFailure", { tool_use_id: part.callID, error: part.state.error });
    }
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      choices.set(sessionID, { agent: message.agent, model: message.model });
      const typed = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : []));
      await send(join(sessionID), "UserPromptSubmit", { prompt: typed.join("\n") });
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) {
        env.OPENCODE_SESSION_ID = sessionID;
      }
    },

    "tool.execute.before": async ({ sessionID, callID, tool }, { args }) => {
      const session = join(sessionID);
      session.calls.add(callID);
      await send(session, "PreToolUse", { tool_use_id: callID, tool_name: tool, tool_input: args });
    },

    "tool.execute.after": async ({ sessionID, callID, tool, args }, result) => {
      const session = join(sessionID);
      session.calls.delete(callID);
      await send(session, "PostToolUse", {
        tool_use_id: callID,
        tool_name: tool,
        tool_input: args,
        tool_response: result,
      });
      // An MCP tool's result has another shape, and its news waits for the next request.
      if (typeof result?.output === "string") {
        result.output = [result.output, ...session.unsaid.splice(0)].join("\n\n");
      }
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      const last = messages.at(-1);
      const session = last && sessions.get(last.info.sessionID);
      if (!last || !session) {
        return;
      }
      last.parts.forEach(noteFailure);
      await session.queue;
      const carrier = last.parts.findLast((part) => extended(part, ""));
      if (carrier) {
        attachNews(session, carrier.id);
      }
      messages.forEach((message, index) => {
        const parts = message.parts.map((part) => {
          const text = session.said.get(part.id);
          return (text && extended(part, text)) || part;
        });
        messages[index] = { ...message, parts };
      });
    },

    event: async ({ event }) => {
      if (event.type === "message.part.updated") {
        noteFailure(event.properties.part);
      } else if (event.type === "session.compacted") {
        await sendIfKnown(event.properties.sessionID, "SessionStart", { source: "compact" });
      } else if (event.type === "session.idle") {
        await stop(event.properties.sessionID);
      } else if (event.type === "session.deleted") {
        await end(event.properties.info.id);
      }
    },

    dispose: endAll,
  };
};

/**
 * @param {unknown} content A text, or a list of parts of which some are texts.
 * @returns {string | undefined}
 */
function textOf(content) {
  if (Array.isArray(content)) {
    return content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
  }
  return typeof content === "string" ? content : undefined;
}

/** @type {import("@opencode/plugin").Plugin.Plugin["setup"]} */
const setup = async (context) => {
  const { join, send, sendIfKnown, stop, end, endAll } = connect(
    context.location.directory,
    async (sessionID) => (await context.session.get({ sessionID })).parentID,
    // A plugin in the server has no way to the person's screen, so the model passes a warning on.
    () => undefined,
    (sessionID, text) => context.session.prompt({ sessionID, text }),
  );

  await context.session.hook("prompt", ({ sessionID, prompt }) =>
    send(join(sessionID), "UserPromptSubmit", { prompt: prompt.text }),
  );

  await context.tool.hook("execute.before", ({ sessionID, id, tool, input }) =>
    send(join(sessionID), "PreToolUse", { tool_use_id: id, tool_name: tool, tool_input: input }),
  );

  await context.tool.hook("execute.after", async (event) => {
    const session = join(event.sessionID);
    const call = { tool_use_id: event.id, tool_name: event.tool, tool_input: event.input };
    if (event.status === "error") {
      return send(session, "PostToolUseFailure", { ...call, error: event.error.message });
    }
    // A tool that says whether it has cut its result is left alone. Any other result is taken from the next request,
    // which is also where a script's output is, and none of its calls' results.
    const { content, metadata } = event.result;
    const isFinal = typeof metadata?.truncated === "boolean" && !("codemode" in event && event.codemode);
    if (!isFinal && event.tool !== "edit" && event.tool !== "write") {
      session.uncut.add(event.id);
    }
    const output = isFinal ? textOf(content) : "";
    return send(session, "PostToolUse", { ...call, tool_response: { output, metadata } });
  });

  await context.session.hook("context", async ({ sessionID, messages }) => {
    const session = join(sessionID);
    const results = messages.flatMap(({ content }) => content.filter((part) => part.type === "tool-result"));
    const texts = results.filter(({ id }) => session.uncut.has(id)).map(({ result }) => textOf(result.value) ?? "");
    session.uncut.clear();
    if (texts.length > 0) {
      void send(session, "PostToolBatch", { tool_response: { output: texts.join("\n") } });
    }
    await session.queue;
    // A message of results has no id, and is known by its last call's.
    const ids = messages.map(({ id, content }) => id ?? content.findLast((part) => part.type === "tool-result")?.id);
    const carrier = ids.findLast(Boolean);
    if (carrier) {
      attachNews(session, carrier);
    }
    for (let index = ids.length - 1; index >= 0; index--) {
      const text = session.said.get(ids[index] ?? "");
      if (text) {
        messages.splice(index + 1, 0, { role: "user", content: [{ type: "text", text }] });
      }
    }
  });

  /** @returns {Promise<void>} */
  async function followEvents() {
    for await (const event of context.event.subscribe()) {
      if (event.type === "session.compaction.ended") {
        void sendIfKnown(event.data.sessionID, "SessionStart", { source: "compact" });
      } else if (event.type === "session.deleted") {
        void end(event.data.sessionID);
      } else if (
        event.type === "session.execution.succeeded" ||
        event.type === "session.execution.failed" ||
        event.type === "session.execution.interrupted"
      ) {
        void stop(event.data.sessionID);
      }
    }
  }
  followEvents().catch(() => undefined);

  return endAll;
};

export default { id: "ortak", server, setup };
