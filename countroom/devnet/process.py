"""Runs a server that cannot outlive this process, however this process ends."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from countroom.devnet.errors import ServiceError

START_SECONDS = 30

# The kernel closes the watchdog's input when we die, even by SIGKILL. It then kills its own process group, which
# holds only itself and the server.
_WATCHDOG = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


@contextmanager
def serve(program: Path, arguments: Sequence[str], ready: str) -> Iterator[re.Match[str]]:
    """Yields the match of the pattern `ready` in the server's output, once there is one."""
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())  # A pipe that nobody drains would block the server.
        watchdog = stack.enter_context(subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0))
        try:
            server = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=watchdog.pid,
            )
        except OSError as error:
            raise ServiceError(f"Could not run {program}: {error.strerror}.") from error
        stack.callback(server.wait)
        stack.callback(os.killpg, watchdog.pid, signal.SIGKILL)

        deadline = time.monotonic() + START_SECONDS
        while True:
            has_exited = server.poll() is not None
            said = os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace")
            if match := re.search(ready, said):
                break
            if has_exited or time.monotonic() > deadline:
                problem = "exited at start-up" if has_exited else f"did not start in {START_SECONDS} s"
                raise ServiceError(f"{program.name} {problem}. It said:\n{said.strip()[-500:]}")
            time.sleep(0.01)
        yield match
