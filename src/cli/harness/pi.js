// ortak's plugin for pi. `ortak setup pi` writes this file, and `--remove` deletes it.
// It tells `ortak hook` what the session does, and passes the answers on to the model.

import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";

const PROGRAM = "ortak";

/** @typedef {import("@mariozechner/pi-coding-agent").ExtensionContext} Context */

/**
 * @param {import("@mariozechner/pi-coding-agent").ExtensionAPI} pi
 * @returns {void}
 */
export default function ortak(pi) {
  /** What ortak has answered and the model has yet to get. @type {string[]} */
  const unsaid = [];

  /**
   * Never fails, since pi would block the tool call.
   * @param {Context} context
   * @param {string} name
   * @param {Record<string, unknown>} [fields]
   * @returns {Promise<void>}
   */
  async function send({ cwd, sessionManager }, name, fields) {
    try {
      const event = { hook_event_name: name, cwd, session_id: sessionManager.getSessionId(), ...fields };
      const child = spawn(PROGRAM, ["hook", "pi"], { cwd: "/", timeout: 10_000, stdio: ["pipe", "pipe", "ignore"] });
      for (const source of [child, child.stdin]) source.addListener("error", () => child.stdout.destroy());
      child.stdin.end(JSON.stringify(event));
      const answer = (await text(child.stdout)).trim();
      if (answer) unsaid.push(answer);
    } catch {
      // There is no ortak here.
    }
  }

  pi.on("session_start", (_, context) => {
    process.env.ORTAK_CONVERSATION = context.sessionManager.getSessionId();
    return send(context, "SessionStart");
  });
  pi.on("session_compact", (_, context) => send(context, "SessionStart"));

  pi.on("before_agent_start", async ({ prompt }, context) => {
    await send(context, "UserPromptSubmit", { prompt });
    const content = unsaid.splice(0).join("\n\n");
    return content ? { message: { customType: "ortak", content, display: false } } : {};
  });

  pi.on("tool_call", ({ toolCallId, toolName, input }, context) =>
    send(context, "PreToolUse", { tool_use_id: toolCallId, tool_name: toolName, tool_input: input }),
  );

  pi.on("tool_result", async ({ toolCallId, toolName, input, content, isError }, context) => {
    const shown = content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    const call = { tool_use_id: toolCallId, tool_name: toolName, tool_input: input };
    if (isError) await send(context, "PostToolUseFailure", { ...call, error: shown });
    else await send(context, "PostToolUse", { ...call, tool_response: shown });
    const news = unsaid.splice(0).join("\n\n");
    return news ? { content: [...content, { type: "text", text: news }] } : {};
  });

  pi.on("agent_end", (_, context) => send(context, "Stop", { stop_hook_active: true }));
  pi.on("session_shutdown", ({ reason }, context) =>
    send(context, "SessionEnd", { reason: reason === "quit" ? reason : "clear" }),
  );
}
