// ortak's extension for Copilot CLI, which `ortak run` gives it. It wakes the agent when that is idle and has news.

import { execFile } from "node:child_process";
import { joinSession } from "@github/copilot-sdk/extension";

const PROGRAM = "ortak";

const session = await joinSession({});

session.on("session.idle", () => {
  const waker = execFile(PROGRAM, ["hook", "copilot", "--wait"], { cwd: "/" }, (error, prompt) => {
    if (!error) session.send({ prompt: prompt.trim() }).catch(() => undefined);
  });
  const event = { hook_event_name: "Stop", session_id: session.sessionId, cwd: process.cwd() };
  waker.stdin?.on("error", () => undefined).end(JSON.stringify(event));
});
