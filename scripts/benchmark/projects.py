"""The checkouts that are measured: generated trees, and two real projects."""

import json
import random
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .sides import shell

CRATE, CRATE_VERSION = "hexyl", "0.17.0"
NPM_PACKAGES = {"eslint": "9.17.0", "typescript": "5.7.2", "lodash": "4.17.21"}
PYTHON_PACKAGES = "mypy==2.5.0 pandas==3.1.2 sympy==1.14.0"


def source(lines: int) -> str:
    return "".join(f"static int step_{n}(int x) {{ return x + {n}; }}\n" for n in range(lines))


def committed(folder: Path, files: Iterable[tuple[str, str]] = ()) -> Path:
    for name, text in [(".gitignore", "target/\nnode_modules/\n.venv/\n.mypy_cache/\n__pycache__/\n"), *files]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    # One pack, in place of a loose object for each file.
    shell("git init -q -b main; git -c core.bigFileThreshold=1 add -A; git commit -qm start", folder)
    return folder


def generated(count: int) -> Path:
    """Files of 10 to 200 lines, 20 to a folder, and `big.c` with 500. Each `src/part*` holds 5,000."""
    dice = random.Random(7)
    files = ((f"src/part{n // 5000}/dir{n // 20}/file{n}.c", source(dice.randint(10, 200))) for n in range(count))
    return committed(Path("origin").absolute(), [("big.c", source(500)), *files])


def fetched(name: str) -> Path:
    """A copy, since several groups may want it."""
    return committed(shutil.copytree(name, Path("origin").absolute()))


def fetch(work: Path, groups: list[str]) -> None:
    """Downloads what the groups need, so that they run offline."""
    if {"cargo", "noting", "first-test"} & set(groups):
        fetch_crate = f"""
            cargo new -q --lib --vcs none fetcher
            echo '{CRATE} = "={CRATE_VERSION}"' >> fetcher/Cargo.toml
            (cd fetcher; cargo vendor -q --respect-source-config)
            mv fetcher/vendor/{CRATE} cargo
            cd cargo; rm .cargo-checksum.json; mkdir -p .cargo
            cargo vendor --respect-source-config 2> /dev/null > ../vendor.toml
            cat ../vendor.toml >> .cargo/config.toml
        """
        shell(fetch_crate, work)
    if "in-views" in groups:
        # The project is click's own source, and its environment is found through `PYTHONPATH`.
        install = "../pip/bin/pip install --quiet --disable-pip-version-check --target"
        fetch_python = f"""
            python3 -m venv pip; mkdir python; cd python
            {install} .venv {PYTHON_PACKAGES}
            {install} src --no-compile click==8.5.1
        """
        shell(fetch_python, work)
    if {"npm", "noting"} & set(groups):
        (work / "npm").mkdir()
        (work / "npm/package.json").write_text(json.dumps({"private": True, "dependencies": NPM_PACKAGES}))
        # The cache is keyed by address, so the offline runs must name the same registry.
        registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True)
        (work / "home/.npmrc").write_text(f"registry={registry}")
        install = "npm install --silent --no-audit --omit-lockfile-registry-resolved=false --cache ../home/.npm"
        shell(f"{install}; rm -r node_modules", work / "npm")
