"""Races a rule file against the built-in rule of the same game."""

import argparse
import shutil
import sys

from bench.contenders import BENCH, CONTENDERS, Job
from bench.history import yolo_history
from bench.measure import Command
from bench.race import add_options, run_races
from tests.scripted.yolo_games import Flipper

BUILT_IN = CONTENDERS["countroom"]


def _sync_by_rule_file(job: Job) -> Command:
    command, config = BUILT_IN.command(job), job.folder / "countroom.toml"
    shutil.copy(BENCH / "flipper_rule.py", job.folder / "rules.py")
    shutil.copy(BENCH / "envio" / "abi" / "Flipper.json", job.folder)
    config.write_text(config.read_text().replace('"yolo.flipper"', '"rules.py:Flipper"'))
    return command


def main() -> int:
    contenders = {
        "built-in": BUILT_IN._replace(title="`yolo.flipper`"),
        "file": BUILT_IN._replace(title="The same as a rule file", command=_sync_by_rule_file),
    }
    parser = argparse.ArgumentParser(prog="python -m bench.rule_file", description=__doc__)
    parser.add_argument("--logs", type=int, default=400_000)
    add_options(parser, contenders)
    options = parser.parse_args()
    return run_races([yolo_history(options.logs, games=(Flipper,))], contenders, options)


if __name__ == "__main__":
    sys.exit(main())
