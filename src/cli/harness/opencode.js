// ortak's plugin for OpenCode. `ortak setup opencode` writes this file, and `--remove` deletes it.
// It tells `ortak hook` what each session does, and passes the answers on to the model.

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
 * @property {Map<string, string>} said What was added to each part. OpenCode doesn't store that.
 * @property {Set<string>} calls The tool calls that haven't ended.
 */

/**
 * Never fails: without ortak, or outside a mounted checkout, the answer is empty.
 * @param {Record<string, unknown>} event
 * @returns {Promise<string>}
 */
function hook(event) {
  return new Promise((resolve) => {
    const child = execFile(PROGRAM, ["hook", "opencode"], { cwd: "/", timeout: TIMEOUT_MS }, (error, answer) =>
      resolve(error ? "" : answer.trim()),
    );
    child.stdin?.on("error", () => resolve("")).end(JSON.stringify(event));
  }).catch(() => "");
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
export const Ortak = async ({ client, directory }) => {
  /** @type {Map<string, Session>} */
  const sessions = new Map();

  /**
   * @param {string} id
   * @returns {Promise<string>}
   */
  async function rootOf(id) {
    const found = await client.session.get({ path: { id } }).catch(() => undefined);
    return found?.data?.parentID ? rootOf(found.data.parentID) : id;
  }

  /**
   * @param {string} id
   * @returns {Session}
   */
  function join(id) {
    let session = sessions.get(id);
    if (!session) {
      session = { id, root: rootOf(id), queue: Promise.resolve(), unsaid: [], said: new Map(), calls: new Set() };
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
      const answer = await hook({ hook_event_name: name, cwd: directory, ...who, ...fields });
      if (answer) {
        session.unsaid.push(answer);
      }
    });
    return session.queue;
  }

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
    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : []));
      await send(join(sessionID), "UserPromptSubmit", { prompt: typed.join("\n") });
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) {
        env.ORTAK_CONVERSATION = sessionID;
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
      if (carrier && session.unsaid.length > 0) {
        const texts = [session.said.get(carrier.id) ?? [], session.unsaid.splice(0)];
        session.said.set(carrier.id, texts.flat().join("\n\n"));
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
      /** @type {(id: string, name: string, fields?: Record<string, unknown>) => Promise<void> | undefined} */
      const sendIfKnown = (id, name, fields) => {
        const session = sessions.get(id);
        return session && send(session, name, fields);
      };
      if (event.type === "message.part.updated") {
        noteFailure(event.properties.part);
      } else if (event.type === "session.compacted") {
        await sendIfKnown(event.properties.sessionID, "SessionStart", { source: "compact" });
      } else if (event.type === "session.idle") {
        await sendIfKnown(event.properties.sessionID, "Stop");
      } else if (event.type === "session.deleted") {
        await sendIfKnown(event.properties.info.id, "SessionEnd");
        sessions.delete(event.properties.info.id);
      }
    },

    dispose: async () => {
      await Promise.all([...sessions.values()].map((session) => send(session, "SessionEnd")));
    },
  };
};
