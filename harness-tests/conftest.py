"""The real harnesses on a real mount. `scripts/test` installs them and runs this folder."""

import socket

import pytest
from checkout import Checkout
from harnesses import Claude, Codex, Copilot, DirectCodex, Gemini, OpenCode, OpenCode1, Pi
from model import Model


def pytest_sessionstart():
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        pytest.exit("These tests must have no network. Run them through harness-tests/sealed.", returncode=1)


@pytest.fixture
def checkout(tmp_path_factory):
    # Short, since the harnesses keep sockets in it.
    checkout = Checkout(tmp_path_factory.mktemp("t"))
    yield checkout
    checkout.close()


@pytest.fixture
def model():
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture
def claude(checkout, model):
    return Claude(checkout, model)


@pytest.fixture
def codex(checkout, model):
    return Codex(checkout, model)


@pytest.fixture
def opencode(checkout, model):
    return OpenCode(checkout, model)


@pytest.fixture
def direct_codex(checkout, model):
    return DirectCodex(checkout, model)


@pytest.fixture
def opencode1(checkout, model):
    return OpenCode1(checkout, model)


@pytest.fixture
def copilot(checkout, model):
    return Copilot(checkout, model)


@pytest.fixture
def gemini(checkout, model):
    return Gemini(checkout, model)


@pytest.fixture
def pi(checkout, model):
    return Pi(checkout, model)


@pytest.fixture(params=["claude", "codex", "opencode", "copilot", "gemini", "pi"])
def harness(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["claude", "codex", "opencode", "copilot"])
def delegating(request):
    """A harness whose hooks tell its subagents apart."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["claude", "codex", "direct_codex", "opencode", "opencode1", "copilot", "gemini", "pi"])
def any_version(request):
    """Also the older ways of working that a harness still has."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["codex", "pi"])
def scripting(request):
    """A harness whose model's scripts can read and write files."""
    return request.getfixturevalue(request.param)
