"""Follows docs/your-casino.md: its commands are run, and its lines of output are looked for."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness import ROOT
from tests.recordings.replay import Replay

PAGE = (ROOT / "docs" / "your-casino.md").read_text().partition("\n## Before deployment")[0]


def words(text):
    """The page shows some rows of a table, so its columns may be of other widths."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def test_the_walk_through_prints_what_it_shows(project):
    (setup, start, *steps), folder = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL), project.folder / "empty"
    folder.mkdir()
    (project.folder / "countroom").symlink_to(ROOT)
    copy, serve = setup[1].splitlines()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    with Replay(serve.split()[-1]).serving() as url:

        def shell(command):
            environment = os.environ | {"PATH": path, "RPC_URL": url}
            return subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)

        assert (folder / serve.split()[1]).exists()
        started = shell(f"set -e\n{copy}\n{start[1]}pwd")
        assert started.returncode == 0, started.stderr
        folder = Path(started.stdout.splitlines()[-1])
        config, rules = folder / "countroom.toml", folder / "rules.py"
        assert url not in config.read_text()
        config.write_text(f"database_url = {json.dumps(project.database_url)}\n{config.read_text()}")

        statuses = []
        for language, text in steps:
            if language == "python" and "class " in text:
                rules.write_text(text)
            elif language == "python" and "def test_" in text:
                (folder / "test_rules.py").write_text(text)
            elif language == "python":
                assert set(words(text)) <= set(words(rules.read_text()))
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                result = shell(command)
                statuses.append((command.split()[1], result.returncode))
                printed = words(result.stdout + result.stderr)
                for line in words(shown):
                    assert any(each.startswith(line) for each in printed), (command, line, printed)
    assert statuses == [("try", 2), ("try", 1), ("odds", 0), ("sync", 0), ("incidents", 0), ("--quiet", 0)]
