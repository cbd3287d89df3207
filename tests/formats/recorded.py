"""Sample databases of recorded casinos, which hold the evidence of draws and cash that an archive node gave.

`python -m tests.formats.recorded COUNTROOM FORMAT` has a release's command sync them, and saves the rows and reports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from indexer.store.embedded import EmbeddedPostgres
from tests.formats.history import dump
from tests.harness import Project
from tests.thefts.history import History

NAMES = ("betswirl", "monadflip")
REPORTS = ("bets", "findings", "fees", "changes")


def on_an_archive_node(name):
    history = History(name)
    history.has_traces, history.state_blocks = True, None
    return history


def save(command, format_name, name):
    history = on_an_archive_node(name)
    with tempfile.TemporaryDirectory() as folder, history.serving() as url:
        server = EmbeddedPostgres(Path(folder))
        try:
            project = Project(Path(folder) / "project", server.url())
            history.configure(project, url, None)
            reports = {
                report: json.loads(
                    subprocess.check_output([command, "--config", project.config, report, "--json"], cwd=folder)
                )
                for report in ("sync", *REPORTS)
            }
            dump(server.url(), f"{format_name}-{name}", reports)
        finally:
            server.close()


if __name__ == "__main__":
    for each in NAMES:
        save(*sys.argv[1:], each)
