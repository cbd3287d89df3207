"""The time and peak memory of `countroom verify` on a large file: `python -m bench.verify [LOGS [FORM...]]`."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TextIO

from bench.history import ALL, History, yolo_history
from bench.measure import Command, RunError, hardware, measure
from countroom.cli.output import table
from tests.exports import cryo, ethereum_etl, write_csv

# Findings are planted, so the exit status should be 1.
_VERIFY = '"$0" -m countroom verify logs --json > report.json; test $? = 1'


def texts(history: History, order: Iterable[int]) -> Iterator[str]:
    offsets = history.tapes[ALL].offsets
    with (history.folder / ALL).open("rb") as tape:
        for number in order:
            tape.seek(offsets[number])
            yield tape.read(offsets[number + 1] - offsets[number] - 1).decode()


def write_array(file: TextIO, logs: Iterator[str], before: str = "", after: str = "") -> None:
    file.write(f"{before}[{next(logs)}")
    file.writelines(f",{log}" for log in logs)
    file.write(f"]{after}")


FORMS: dict[str, Callable[[TextIO, Iterator[str]], None]] = {
    "reply": lambda file, logs: write_array(file, logs, '{"jsonrpc":"2.0","id":1,"result":', "}"),
    "array": write_array,
    "lines": lambda file, logs: file.writelines(f"{log}\n" for log in logs),
    "cryo-csv": lambda file, logs: write_csv(file, (cryo(json.loads(log)) for log in logs)),
    "shuffled-etl-csv": lambda file, logs: write_csv(file, (ethereum_etl(json.loads(log)) for log in logs)),
}


def main(logs: int, forms: Iterable[str]) -> None:
    history, rows, verdicts = yolo_history(logs), [], []
    for form in forms:
        order = Random(1).sample(range(logs), logs) if form.startswith("shuffled") else range(logs)
        with TemporaryDirectory() as name:
            folder = Path(name)
            with (folder / "logs").open("w", newline="") as file:
                FORMS[form](file, texts(history, order))
            cost = measure(Command(["sh", "-c", _VERIFY, sys.executable], folder))
            report, size = json.loads((folder / "report.json").read_text()), (folder / "logs").stat().st_size
        verdicts.append((report["bets"], [(each["tx_hash"], each["message"]) for each in report["findings"]]))
        if report["checked"] != logs // 2 or verdicts[-1] != verdicts[0]:
            raise RunError(f"{form} has another verdict: {report['bets']}")
        megabytes = [f"{count / 1e6:,.0f} MB" for count in (size, cost.peak_bytes)]
        rows.append([form, *megabytes, f"{cost.cpu_seconds:.1f} s", f"{cost.seconds:.1f} s"])
    print(f"{logs:,} logs, {len(verdicts[0][1]):,} findings. {hardware()}.")
    table(["Form", "File>", "Peak memory>", "CPU time>", "Time>"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, sys.argv[2:] or FORMS)
