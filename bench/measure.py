"""The time and memory that a command takes, and the machine that it took them on."""

import os
import platform
import re
import resource
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread
from typing import NamedTuple

SAMPLE_SECONDS = 0.1


class RunError(Exception):
    """A command failed, or its result is wrong."""


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    folder: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)  # Added to our own.


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Resident memory of the process and its descendants. Zero where there is no /proc.


def environment_of(command: Command) -> dict[str, str]:
    return {**os.environ, **command.environment}


def measure(command: Command) -> Cost:
    """From the start of the process to its exit."""
    peaks, finished = [0], Event()

    def sample(pid: int) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            peaks.append(_tree_bytes(pid))

    with TemporaryFile() as output:
        start, cpu_before = time.perf_counter(), _children_cpu_seconds()
        with subprocess.Popen(
            command.arguments,
            cwd=command.folder,
            env=environment_of(command),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process:
            Thread(target=sample, args=[process.pid], daemon=True).start()
            try:
                process.wait()
            finally:
                finished.set()
                process.kill()
        seconds = time.perf_counter() - start
        if process.returncode:
            output.seek(0)
            raise RunError(f"exit status {process.returncode}:\n{output.read()[-2000:].decode(errors='replace')}")
    return Cost(seconds, _children_cpu_seconds() - cpu_before, max(peaks))


def hardware() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    software = f"{platform.system()}, Python {platform.python_version()}"
    return f"{os.cpu_count()} cores of {processor}, {memory_gib:.0f} GiB, {software}"


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _tree_bytes(root: int) -> int:
    """The tree's memory now, or one process's high-water mark if that is more, so that no spike is missed."""
    pids, resident, high_water = [root], 0, 0
    for pid in pids:
        with suppress(OSError, KeyError):  # It has just exited.
            status = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
            resident += int(status["VmRSS"])
            high_water = max(high_water, int(status["VmHWM"]))
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                pids += map(int, children.read_text().split())
    return max(resident, high_water) * 1024
