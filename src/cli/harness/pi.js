// ortak's plugin for pi. `ortak setup pi` writes this file, and `--remove` deletes it.
// It tells `ortak hook` what the session does, and passes the answers on to the model.

import { execFile, spawn } from "node:child_process";
import { text } from "node:stream/consumers";

const PROGRAM = "ortak";

/** @typedef {import("@earendil-works/pi-coding-agent").ExtensionContext} Context */

/**
 * @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi
 * @returns {void}
 */
export default function ortak(pi) {
  /** What ortak has answered and the model has yet to get. @type {string[]} */
  const unsaid = [];
  /** The input of each call of the model's that is under way. A script's is its source. @type {Map<string, string>} */
  const inputs = new Map();

  /**
   * Never fails, since pi would block the tool call.
   * @param {Context} context
   * @param {string} name
   * @param {Record<string, unknown>} [fields]
   * @returns {Promise<void>}
   */
  async function send({ cwd, sessionManager, ui }, name, fields) {
    try {
      const event = { hook_event_name: name, cwd, session_id: sessionManager.getSessionId(), ...fields };
      const child = spawn(PROGRAM, ["hook", "pi"], { cwd: "/", timeout: 10_000 });
      child.on("error", () => {
        child.stdout.destroy();
        child.stderr.destroy();
      });
      child.stdin.on("error", () => {}).end(JSON.stringify(event));
      const [answer, warning] = await Promise.all([text(child.stdout), text(child.stderr)]);
      if (answer.trim()) unsaid.push(answer.trim());
      if (warning.trim()) ui.notify(warning.trim(), "warning");
    } catch {
      // There is no ortak here.
    }
  }

  pi.on("session_start", (_, context) => {
    process.env.ORTAK_CONVERSATION = context.sessionManager.getSessionId();
    return send(context, "SessionStart");
  });
  pi.on("session_compact", (_, context) => send(context, "SessionStart"));

  pi.on("before_agent_start", async (event, context) => {
    // A turn that an extension starts has no prompt.
    await send(context, "UserPromptSubmit", { prompt: "prompt" in event ? event.prompt : "" });
    const content = unsaid.splice(0).join("\n\n");
    return content ? { message: { customType: "ortak", content, display: false } } : {};
  });

  /**
   * @param {{ toolCallId: string, toolName: string, input: object, parentToolCallId?: string }} event
   * @returns {Record<string, unknown>}
   */
  function describe({ toolCallId, toolName, input, parentToolCallId }) {
    const script = parentToolCallId && (inputs.get(parentToolCallId) ?? "");
    return { tool_use_id: toolCallId, tool_name: toolName, tool_input: input, calling_script: script };
  }

  pi.on("tool_call", (event, context) => {
    if (!event.parentToolCallId) inputs.set(event.toolCallId, Object.values(event.input).join("\n"));
    return send(context, "PreToolUse", describe(event));
  });

  pi.on("tool_result", async (event, context) => {
    const { content, isError } = event;
    const shown = content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    inputs.delete(event.toolCallId);
    if (isError) await send(context, "PostToolUseFailure", { ...describe(event), error: shown });
    else await send(context, "PostToolUse", { ...describe(event), tool_response: shown });
    // What is added to the result of a script's call goes to the script, which may write it into a file.
    if (event.parentToolCallId) return undefined;
    const news = unsaid.splice(0).join("\n\n");
    return news ? { content: [...content, { type: "text", text: news }] } : {};
  });

  /**
   * Leaves a process behind that prints a prompt once the idle agent has news. It ends with the session.
   * @param {Context} context
   * @returns {void}
   */
  function awaitNews({ cwd, sessionManager }) {
    const waker = execFile(PROGRAM, ["hook", "pi", "--wait"], { cwd: "/" }, (error, prompt) => {
      try {
        if (!error) pi.sendUserMessage(prompt.trim(), { deliverAs: "followUp" });
      } catch {
        // pi has loaded its extensions anew.
      }
    });
    const event = { hook_event_name: "Stop", cwd, session_id: sessionManager.getSessionId() };
    waker.stdin?.on("error", () => {}).end(JSON.stringify(event));
  }

  pi.on("agent_end", (_, context) => {
    if (context.hasUI) awaitNews(context);
    return send(context, "Stop", { stop_hook_active: true });
  });
  pi.on("session_shutdown", ({ reason }, context) =>
    send(context, "SessionEnd", { reason: reason === "quit" ? reason : "clear" }),
  );
}
