"""How each harness is pointed at the scripted model, and what it calls its tools."""

import json
import shlex

from model import Call


class Harness:
    def __init__(self, checkout, model):
        self.checkout, self.model = checkout, model
        self.configure()

    def start(self, tag, prompt="Get to work", session=None, before="", options=""):
        """Runs one turn. The conversation that it returns has the process as `job`."""
        command = self.one_turn(options, shlex.quote(f"{prompt} <<{tag}>>"))
        return self.follow(tag, self.checkout.start(f"exec {before} {command}", session))

    def run(self, name, **details):
        """As `ortak run` starts it, with the name for its tag."""
        return self.start(name, before=f"ortak run {name} --", **details)

    def in_terminal(self, tag, command):
        """The terminal has the tag for its name."""
        self.checkout.run(f"tmux new-session -d -s {tag} -x 120 -y 40 {shlex.quote(command)}")
        return self.model.conversation(tag)

    def follow(self, tag, job):
        conversation = self.model.conversation(tag)
        conversation.job = job
        conversation.ended = lambda: None if job.poll() is None else job.said()
        return conversation

    def path(self, name):
        return str(self.checkout.root / name)


class Claude(Harness):
    name = "claude"

    def configure(self):
        self.checkout.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        (self.checkout.home / ".claude").mkdir()
        permissions = {"defaultMode": "acceptEdits", "allow": ["Bash", "Agent"]}
        settings = {"permissions": permissions, "worktree": {"bgIsolation": "none"}}
        (self.checkout.home / ".claude/settings.json").write_text(json.dumps(settings))
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["scripted"]},
            "projects": {str(self.checkout.root): {"hasTrustDialogAccepted": True}},
        }
        (self.checkout.home / ".claude.json").write_text(json.dumps(answers))

    def one_turn(self, options, prompt):
        return f"claude {options} --print {prompt}"

    def shell(self, command, why="Run a command"):
        return Call("Bash", {"command": command, "description": why})

    def read(self, name):
        return Call("Read", {"file_path": self.path(name)})

    def read_start(self, name, lines):
        return Call("Read", {"file_path": self.path(name), "offset": 1, "limit": lines})

    def edit(self, name, old, new):
        return Call("Edit", {"file_path": self.path(name), "old_string": f"{old}\n", "new_string": f"{new}\n"})

    def write(self, name, content):
        return Call("Write", {"file_path": self.path(name), "content": content})

    def delegate(self, tag):
        task = {"description": "Help", "prompt": f"Help out <<{tag}>>", "subagent_type": "general-purpose"}
        return Call("Agent", task | {"run_in_background": False})


class Codex(Harness):
    name = "codex"

    def configure(self):
        (self.checkout.home / ".codex").mkdir()
        (self.checkout.home / ".codex/config.toml").write_text(f"""
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
notice.model_migrations."gpt-5.5" = "gpt-6-sol"
model_providers.scripted = {{ name = "scripted", base_url = "{self.model.url}/v1", wire_api = "responses" }}
projects."{self.checkout.root}".trust_level = "trusted"
""")

    def one_turn(self, options, prompt):
        return f"codex exec {options} {prompt}"

    def shell(self, command, why=None):
        return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30000})

    def read(self, name):
        return self.shell(f"cat {name}")

    def read_start(self, name, lines):
        return self.shell(f"sed -n 1,{lines}p {name}")

    def patch(self, *parts):
        return Call("apply_patch", f"*** Begin Patch\n{''.join(parts)}*** End Patch\n")

    def update(self, name, old, new):
        return f"*** Update File: {name}\n@@\n-{old}\n+{new}\n"

    def add(self, name, content):
        return f"*** Add File: {name}\n" + "".join(f"+{line}" for line in content.splitlines(keepends=True))

    def edit(self, name, old, new):
        return self.patch(self.update(name, old, new))

    def write(self, name, content):
        return self.patch(self.add(name, content))

    def delegate(self, tag):
        return Call("spawn_agent", {"message": f"Help out <<{tag}>>"}, "multi_agent_v1")


class OpenCode(Harness):
    name = "opencode"

    def configure(self):
        provider = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "scripted"}}
        settings = {"model": "scripted/one", "provider": {"scripted": provider | {"models": {"one": {}}}}}
        folder = self.checkout.home / ".config/opencode"
        folder.mkdir(parents=True)
        (folder / "opencode.json").write_text(json.dumps(settings))
        for part in ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH"):
            self.checkout.environment[f"OPENCODE_DISABLE_{part}"] = "1"
        self.checkout.environment["npm_config_offline"] = "true"

    def one_turn(self, options, prompt):
        return f"opencode run --title test {options} {prompt}"

    def shell(self, command, why="Run a command"):
        return Call("bash", {"command": command, "description": why})

    def read(self, name):
        return Call("read", {"filePath": self.path(name)})

    def read_start(self, name, lines):
        return Call("read", {"filePath": self.path(name), "limit": lines})

    def edit(self, name, old, new):
        return Call("edit", {"filePath": self.path(name), "oldString": f"{old}\n", "newString": f"{new}\n"})

    def write(self, name, content):
        return Call("write", {"filePath": self.path(name), "content": content})

    def delegate(self, tag):
        return Call("task", {"description": "Help", "prompt": f"Help out <<{tag}>>", "subagent_type": "general"})
