"""A model that says what the test tells it to, over Anthropic's Messages, OpenAI's Responses and Google's Gemini API.

A prompt names its conversation with a tag. Each request waits until the test answers it, so one test can
interleave several agents in an exact order.
"""

import json
import queue
import re
import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# It tells a hang from a slow machine, and measures nothing.
PATIENCE = 240
# Each harness takes this for a summary too.
LAST_WORDS = "<analysis>None.</analysis><summary>Finished.</summary>\n## Objective\nNone."
SUMMARY_REQUEST = re.compile("<summary>|You MUST summarize the conversation|CONTEXT CHECKPOINT COMPACTION")
GEMINIS_CONTEXT = re.compile(r"<hook_context>.*?</hook_context>", re.DOTALL)
CLAUDES_NOTICE = re.compile(r"<task-notification>.*?</task-notification>", re.DOTALL)
TAG = re.compile(r"<<(\w+)>>")


@dataclass
class Call:
    tool: str
    # A string for a tool that takes free text.
    arguments: dict | str
    namespace: str | None = None


def strings(value):
    """Every text in a part of a request, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, dict):
        for key in ("text", "content", "encrypted_content", "output", "functionResponse", "response", "error"):
            yield from strings(value.get(key))


class Request:
    def __init__(self, body):
        self.body = body
        turns = [
            {"role": turn["role"].replace("model", "assistant"), "content": turn["parts"]}
            for turn in body.get("contents", [])
        ]
        self.items = body.get("messages") or body.get("input") or turns
        self.answer = queue.Queue()

    @property
    def tag(self):
        """The newest, since a subagent may inherit its parent's history."""
        prompts = [item for item in self.items if item.get("role") == "user" or item.get("type") == "agent_message"]
        parts = [part for item in prompts for part in as_parts(item["content"]) if part.get("type") != "tool_result"]
        # ortak quotes other agents' prompts.
        typed = "\n".join(GEMINIS_CONTEXT.sub("", part).partition("ortak: ")[0] for part in strings(parts))
        return next(reversed(TAG.findall(typed)), None)

    @property
    def is_housekeeping(self):
        """The harness asks for a title or a summary, and the test has no part in that."""
        # OpenCode 2 starts over from a message that quotes its summary.
        # Claude Code indents a subagent's answer, so only one line of that is sure to come back as it was.
        news = self.news.replace(LAST_WORDS.splitlines()[0], "").rpartition("</conversation-checkpoint>")[2]
        news = CLAUDES_NOTICE.sub("", news)
        has_tools = self.body.get("tools") or any(item.get("tools") for item in self.items)
        return not has_tools or self.body.get("text", {}).get("format") or SUMMARY_REQUEST.search(news)

    @property
    def news(self):
        """What the harness has added since the model last spoke."""
        spoken = [
            place
            for place, item in enumerate(self.items)
            if item.get("role") == "assistant" or item.get("type") in ("function_call", "custom_tool_call")
        ]
        return "\n".join(strings(self.items[spoken[-1] + 1 if spoken else 0 :]))


def as_parts(content):
    return [{"text": content}] if isinstance(content, str) else content


class Conversation:
    def __init__(self):
        self.requests = queue.Queue()
        self.waiting = None
        # Whether its harness has exited, and what that printed.
        self.ended = lambda: None

    def hear(self):
        """Waits for the harness's next request, and gives what is new in it."""
        for _ in range(PATIENCE * 10):
            if self.waiting:
                return self.waiting.news
            try:
                self.waiting = self.requests.get(timeout=0.1)
            except queue.Empty:
                assert self.ended() is None, f"the harness exited:\n{self.ended()}"
        raise AssertionError("the harness never asked the model")

    def send(self, *calls):
        """With no call, this ends the turn."""
        self.hear()
        self.waiting.answer.put(calls)
        self.waiting = None

    def finish(self):
        """Ends the turn, and waits for the harness to exit. Codex may first come back with a subagent's answer."""
        self.send()
        for _ in range(PATIENCE * 10):
            if self.ended() is not None:
                return
            with suppress(queue.Empty):
                self.requests.get(timeout=0.1).answer.put(())
        raise AssertionError("the harness never exited")

    def do(self, *calls):
        self.send(*calls)
        return self.hear()


def anthropic_events(calls):
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": fresh("msg"), "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield "message_start", {"message": message | {"usage": usage}}
    blocks = [
        (
            {"type": "tool_use", "id": fresh("toolu"), "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
        )
        for call in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS})]
    for index, (block, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def openai_events(calls):
    def item_of(call):
        item = {"call_id": fresh("call"), "name": call.tool} | ({"namespace": call.namespace} if call.namespace else {})
        if isinstance(call.arguments, str):
            return item | {"type": "custom_tool_call", "input": call.arguments}
        return item | {"type": "function_call", "arguments": json.dumps(call.arguments)}

    words = [{"type": "output_text", "text": LAST_WORDS}]
    items = [*map(item_of, calls)] or [{"type": "message", "id": fresh("msg"), "role": "assistant", "content": words}]
    response = {"id": fresh("resp")}
    yield "response.created", {"response": response}
    for index, item in enumerate(items):
        yield "response.output_item.done", {"output_index": index, "item": item}
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    yield "response.completed", {"response": response | {"usage": usage}}


def gemini_events(calls):
    parts = [{"functionCall": {"name": call.tool, "args": call.arguments}} for call in calls] or [{"text": LAST_WORDS}]
    yield None, {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def fresh(kind):
    return f"{kind}_{uuid.uuid4().hex}"


class Handler(BaseHTTPRequestHandler):
    APIS = {"/v1/messages": anthropic_events, "/v1/responses": openai_events, "streamGenerateContent": gemini_events}

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        events = self.APIS.get(self.path.partition("?")[0].rpartition(":")[2])
        if events is None:
            return self.send_error(404)
        request, calls = Request(json.loads(body)), ()
        if request.tag and not request.is_housekeeping:
            self.server.conversation(request.tag).requests.put(request)
            calls = request.answer.get()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, fields in events(calls):
            event = (
                f"event: {name}\ndata: {json.dumps({'type': name} | fields)}" if name else f"data: {json.dumps(fields)}"
            )
            self.wfile.write(f"{event}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    # A test may end with requests unanswered.
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.conversations = defaultdict(Conversation)
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def conversation(self, tag):
        with self.lock:
            return self.conversations[tag]
