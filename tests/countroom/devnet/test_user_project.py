"""A user's project may have packages with the same names as ours."""

import os
import subprocess
import sys

import pytest

from indexer.sync import read_ahead
from tests.harness import COMMAND
from tests.indexing import assert_as_played
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo

NAMES = ("devnet", "indexer", "verifier")
CONFTEST = """
import sys
import devnet, indexer, verifier

assert "countroom.devnet.plugin" in sys.modules and "web3" not in sys.modules
"""
TEST = """
import subprocess, sys, sysconfig
import pytest
from countroom.devnet.bets import Fault, Flipper


def test_every_fixture_and_the_command(anvil, web3, casino, assert_settled_correctly):
    settlement = casino.settle(casino.place(anvil.accounts[6], Flipper(), 10**17), results=[1])
    assert web3.eth.get_transaction_receipt(settlement.hash).status == 1
    assert assert_settled_correctly(casino.config())["bets"]["verified"] == 1
    casino.settle(casino.place(anvil.accounts[6], Flipper(), 10**17), results=[1], fault=Fault.MULTIPLIER)
    with pytest.raises(pytest.fail.Exception, match="multiplier 2.2, not 2"):
        assert_settled_correctly(casino.config())

    for command in ([sysconfig.get_path("scripts") + "/countroom"], [sys.executable, "-m", "countroom"]):
        assert "Flipper" in subprocess.check_output([*command, "odds", "flipper"], text=True)

    loaded = [module for name, module in sys.modules.items() if name.split(".")[0] in ("devnet", "indexer", "verifier")]
    assert [module.OWNER for module in loaded] == ["user"] * 3
"""


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text('OWNER = "user"\n')
    return tmp_path


def python(folder, *arguments, **environment):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("python_path", ["", "."])
def test_the_fixtures_and_the_command_work_beside_the_users_packages(folder, python_path):
    (folder / "conftest.py").write_text(CONFTEST)
    (folder / "test_casino.py").write_text(TEST)
    assert "1 passed" in python(folder, "-P", "-m", "pytest", PYTHONPATH=python_path).stdout


def test_a_long_sync_uses_our_packages_in_both_processes_and_never_loads_web3(folder, project):
    chain = Chain()
    yolo = Yolo(chain)
    chain.mine(2 * read_ahead.WORTH_IT_FROM_BLOCKS)
    yolo.play(5)
    with Node(chain) as node:
        arguments = [*COMMAND[1:], "--config", project.follow(chain, node).config, "sync"]
        sync = python(folder, *arguments, PYTHONPATH=".", PYTHONPROFILEIMPORTTIME="1")
    assert_as_played(project.database_url, chain)
    imported = sync.stderr.split()
    assert (imported.count("indexer.node.steps"), imported.count("web3")) == (2, 0)


def test_npm_comes_from_conda_forge_beside_the_users_packages(folder):
    """The cache holds a finished install of Node.js, whose npm only says that it was run."""
    node = folder / "cache" / "countroom" / "nodejs-22"
    (node / "bin").mkdir(parents=True)
    (node / ".installed").touch()
    (node / "bin" / "npm").write_text("#!/bin/sh\necho The cached npm ran. >&2; exit 1\n")
    (node / "bin" / "npm").chmod(0o755)
    script = "from countroom.devnet import foundry\ntry: foundry.anvil_path()\nexcept Exception as error: print(error)"
    result = python(folder, "-c", script, PYTHONPATH=".", PATH=str(folder), XDG_CACHE_HOME=str(folder / "cache"))
    assert result.stdout.endswith("npm said:\nThe cached npm ran.\n")
