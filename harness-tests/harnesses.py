"""How each harness is pointed at the scripted model, and what it calls its tools."""

import json
import shlex

from checkout import HARNESSES
from model import Call


class Harness:
    # Whether its model can say what a command is for.
    describes = True
    # How often its model gets a report that a command has printed.
    printed_reports = 1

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
            # After a turn, this question would keep the next one from starting.
            "hasSeenAutoDefaultNudge": True,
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
    """Its default model calls tools only from scripts."""

    name = "codex"
    describes = False
    # The hook can't know that the script will print it.
    printed_reports = 2
    model_settings = ""

    def configure(self):
        (self.checkout.home / ".codex").mkdir()
        (self.checkout.home / ".codex/config.toml").write_text(f"""
{self.model_settings}
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
model_providers.scripted = {{ name = "scripted", base_url = "{self.model.url}/v1", wire_api = "responses" }}
projects."{self.checkout.root}".trust_level = "trusted"
""")

    def one_turn(self, options, prompt):
        return f"codex exec {options} {prompt}"

    def script(self, source, **options):
        return Call("exec", f"// @exec: {json.dumps({'yield_time_ms': 200000} | options)}\n{source}")

    def command_in_script(self, command):
        """An expression whose value has the command's `output`."""
        return f"(await tools.exec_command({json.dumps({'cmd': command, 'login': False, 'yield_time_ms': 30000})}))"

    def shell(self, command, why=None):
        printing = "text(`It exited with code ${result.exit_code}`); text(result.output)"
        return self.script(f"const result = {self.command_in_script(command)}; {printing}")

    def read(self, name):
        return self.shell(f"cat {name}")

    def read_start(self, name, lines):
        return self.shell(f"sed -n 1,{lines}p {name}")

    def patch(self, *parts):
        return self.script(f"await tools.apply_patch({json.dumps(self.patch_text(parts))}); text('Success')")

    def patch_text(self, parts):
        return f"*** Begin Patch\n{''.join(parts)}*** End Patch\n"

    def update(self, name, old, new):
        return f"*** Update File: {name}\n@@\n-{old}\n+{new}\n"

    def add(self, name, content):
        return f"*** Add File: {name}\n" + "".join(f"+{line}" for line in content.splitlines(keepends=True))

    def edit(self, name, old, new):
        return self.patch(self.update(name, old, new))

    def write(self, name, content):
        return self.patch(self.add(name, content))

    def delegate(self, tag):
        task = {"task_name": tag, "message": f"Help out <<{tag}>>", "fork_turns": "none"}
        return Call("spawn_agent", task, "collaboration")


class DirectCodex(Codex):
    """With the one model that calls its tools itself."""

    printed_reports = 1
    model_settings = 'model = "gpt-5.5"\nnotice.model_migrations."gpt-5.5" = "gpt-6-sol"'

    def shell(self, command, why=None):
        return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30000})

    def patch(self, *parts):
        return Call("apply_patch", self.patch_text(parts))


class OpenCode1(Harness):
    name = "opencode"
    program = "opencode-ai/bin/opencode.exe"

    def configure(self):
        # Both versions call their command this.
        (self.checkout.top / "bin/opencode").symlink_to(HARNESSES.parent / self.program)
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


class OpenCode(OpenCode1):
    program = "@opencode/cli/bin/opencode.exe"
    describes = False

    def shell(self, command, why=None):
        return Call("shell", {"command": command})

    def read(self, name):
        return Call("read", {"path": name})

    def read_start(self, name, lines):
        return Call("read", {"path": name, "limit": lines})

    def edit(self, name, old, new):
        return Call("edit", {"path": name, "oldString": f"{old}\n", "newString": f"{new}\n"})

    def write(self, name, content):
        return Call("write", {"path": name, "content": content})

    def delegate(self, tag):
        return Call("subagent", {"description": "Help", "prompt": f"Help out <<{tag}>>", "agent": "general"})


class Copilot(Harness):
    name = "copilot"

    def configure(self):
        self.checkout.environment |= {
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_API_KEY": "scripted",
            "COPILOT_MODEL": "claude-sonnet-4.5",
            "COPILOT_OFFLINE": "true",
            # It unpacks itself there, which once is enough for.
            "COPILOT_CACHE_HOME": str(self.checkout.top.parent / "copilot"),
        }
        (self.checkout.home / ".copilot").mkdir()
        (self.checkout.home / ".copilot/config.json").write_text(
            json.dumps({"trustedFolders": [str(self.checkout.root)]})
        )

    def one_turn(self, options, prompt):
        return f"copilot --allow-all {options} -p {prompt}"

    def shell(self, command, why="Run a command"):
        return Call("bash", {"command": command, "description": why, "initial_wait": 120})

    def read(self, name):
        return Call("view", {"path": self.path(name)})

    def read_start(self, name, lines):
        return Call("view", {"path": self.path(name), "view_range": [1, lines]})

    def edit(self, name, old, new):
        return Call("edit", {"path": self.path(name), "old_str": f"{old}\n", "new_str": f"{new}\n"})

    def write(self, name, content):
        if (self.checkout.root / name).exists():
            # None of its tools replaces a file.
            return self.shell(f"printf %s {shlex.quote(content)} > {name}")
        return Call("create", {"path": self.path(name), "file_text": content})

    def delegate(self, tag):
        task = {"name": "help", "description": "Help", "prompt": f"Help out <<{tag}>>", "agent_type": "general-purpose"}
        return Call("task", task)


class Gemini(Harness):
    name = "gemini"

    def configure(self):
        self.checkout.environment |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "scripted"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        folder = self.checkout.home / ".gemini"
        folder.mkdir()
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "trustedFolders.json").write_text(json.dumps({str(self.checkout.root): "TRUST_FOLDER"}))

    def one_turn(self, options, prompt):
        return f"gemini --yolo {options} -p {prompt}"

    def shell(self, command, why="Run a command"):
        return Call("run_shell_command", {"command": command, "description": why})

    def read(self, name):
        return Call("read_file", {"file_path": self.path(name)})

    def read_start(self, name, lines):
        return Call("read_file", {"file_path": self.path(name), "start_line": 1, "end_line": lines})

    def edit(self, name, old, new):
        texts = {"instruction": "Change it", "old_string": f"{old}\n", "new_string": f"{new}\n"}
        return Call("replace", {"file_path": self.path(name)} | texts)

    def write(self, name, content):
        return Call("write_file", {"file_path": self.path(name), "content": content})


class Pi(Harness):
    name = "pi"
    describes = False

    def configure(self):
        provider = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": "scripted"}
        folder = self.checkout.home / ".pi/agent"
        folder.mkdir(parents=True)
        models = {"providers": {"scripted": provider | {"models": [{"id": "one"}]}}}
        (folder / "models.json").write_text(json.dumps(models))
        settings = {"defaultProvider": "scripted", "defaultModel": "one", "defaultTools": ["+codemode"]}
        (folder / "settings.json").write_text(json.dumps(settings))
        self.checkout.environment["PI_OFFLINE"] = "1"

    def one_turn(self, options, prompt):
        return f"pi {options} -p {prompt}"

    def script(self, source):
        return Call("codemode", {"code": source})

    def command_in_script(self, command):
        return f"(await tools.bash({json.dumps({'command': command})}))"

    def shell(self, command, why=None):
        return Call("bash", {"command": command})

    def read(self, name):
        return Call("read", {"path": name})

    def read_start(self, name, lines):
        return Call("read", {"path": name, "limit": lines})

    def edit(self, name, old, new):
        return Call("edit", {"path": name, "edits": [{"oldText": f"{old}\n", "newText": f"{new}\n"}]})

    def write(self, name, content):
        return Call("write", {"path": name, "content": content})
