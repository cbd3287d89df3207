"""A private Postgres in a folder. Commands and the daemon share it, and the last one to leave stops it."""

import fcntl
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from indexer.store import conda
from verifier.errors import InputError, ServiceError

_MAJOR_VERSION = 17
_WAIT_SECONDS = 300
_SOCKETS = Path("/tmp")
"""Socket paths must be short."""
_SOCKET_PREFIX = "countroom-"
_UNSHARE = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
_SETTINGS = ["listen_addresses=", "max_wal_size=2GB", "jit=off", "log_checkpoints=off", "log_min_messages=fatal"]
_WAY_OUT = "Or set database_url to a Postgres server of your own."


class EmbeddedPostgres:
    """Runs a server that listens on a Unix socket, in a folder that only its owner can enter, and not on TCP."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir.resolve()
        self._cluster = self._data_dir / "postgres"
        self._server_lock = self._data_dir / "postgres.server"
        """The server's processes hold it for as long as any lives. A pid file can be stale, or another folder's."""
        self._process: subprocess.Popen[bytes] | None = None
        self._thread_lock = threading.Lock()
        try:
            self._data_dir.mkdir(parents=True, exist_ok=True)
            self._users = (self._data_dir / "postgres.users").open("w")
        except OSError as error:
            raise InputError(f"data_dir: cannot write to {data_dir}: {error.strerror}.") from None
        with self._in_control():
            fcntl.flock(self._users, fcntl.LOCK_SH)

    def url(self) -> str:
        """Starts the server if it is not running."""
        with self._in_control():
            if self._users.closed:
                raise ServiceError("The embedded Postgres is shutting down.")
            try:
                socket_dir = self._socket_dir() or self._start()
            except OSError as error:
                raise ServiceError(f"The embedded Postgres did not start: {error}. {_WAY_OUT}") from None
        return f"postgresql://countroom@/postgres?host={quote(str(socket_dir))}&port=5432"

    def close(self) -> None:
        with self._in_control(), self._users, suppress(BlockingIOError):
            fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self._is_out_of_reach():
                self._stop()

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        with self._thread_lock, (self._data_dir / "postgres.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _pid_file(self) -> list[str]:
        """The server's process id is on line 1, its folder on line 2, its socket's on line 5, its state on line 8."""
        with suppress(FileNotFoundError):
            return (self._cluster / "postmaster.pid").read_text(errors="replace").splitlines()
        return []

    def _is_running(self) -> bool:
        if self._process:
            self._process.poll()
        with self._server_lock.open("a") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        return True

    def _is_out_of_reach(self) -> bool:
        """Says whether the server runs in another container, where its socket and its process id mean nothing to us."""
        return self._is_running() and self._server_lock.read_text() != _identity(_SOCKETS)

    def _socket_dir(self) -> Path | None:
        """Returns the folder of the server's socket, if that answers.

        A server that was started by hand holds no lock, but its pid file names this cluster.
        """
        lines = self._pid_file()
        if len(lines) < 8 or not (lines[1] == str(self._cluster) or self._is_running()):
            return None
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(f"{lines[4]}/.s.PGSQL.5432")
            return Path(lines[4])
        return None

    def _start(self) -> Path:
        # Root's own cache is private, so a server that runs as another user comes from the machine's.
        programs = conda.install("postgresql", _MAJOR_VERSION, is_shared=self._run_as[1] is not None)
        if self._is_out_of_reach():
            raise ServiceError(
                f"The embedded Postgres of {self._data_dir} is running in another container, or in a service with its "
                f"own {_SOCKETS}. Run this command there. {_WAY_OUT}"
            )
        self._stop()  # It may be dying, or have lost its socket to a cleaner.
        (self._cluster / "postmaster.pid").unlink(missing_ok=True)
        if not self._cluster.exists():
            self._create(programs)
        socket_dir = self._own(Path(tempfile.mkdtemp(prefix=_SOCKET_PREFIX, dir=_SOCKETS)))
        log_path = self._data_dir / "postgres.log"
        with log_path.open("w") as log, self._server_lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            print(_identity(_SOCKETS), end="", file=lock, flush=True)
            options = [f"-c{setting}" for setting in _SETTINGS]
            command = [programs / "postgres", "-D", self._cluster, "-k", socket_dir, "-p", "5432", *options]
            self._process = self._launch(command, log, lock.fileno())
        deadline = time.monotonic() + _WAIT_SECONDS
        while (lines := self._pid_file())[4:5] != [str(socket_dir)] or not "".join(lines[7:]).startswith("ready"):
            if self._process.poll() is not None or time.monotonic() > deadline:
                shutil.rmtree(socket_dir)
                raise ServiceError(
                    f"The embedded Postgres did not start: {log_path.read_text()[-400:].strip()} {_WAY_OUT}"
                )
            time.sleep(0.005)
        return socket_dir

    def _create(self, programs: Path) -> None:
        unfinished = self._data_dir / "postgres.new"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(mode=0o700)
        options = ["--username=countroom", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        process = self._launch([programs / "initdb", "-D", self._own(unfinished), *options], subprocess.PIPE)
        try:
            output = process.communicate()[0].decode(errors="replace")
        finally:
            process.wait()  # Even on Ctrl-C, or it would go on writing to a folder that is being removed.
        if process.returncode:
            raise ServiceError(f"Could not create the embedded Postgres: {output[-400:].strip()} {_WAY_OUT}")
        unfinished.rename(self._cluster)

    def _stop(self) -> None:
        lines = self._pid_file()
        is_own = self._is_running() or self._socket_dir() is not None
        if self._process:
            self._process.send_signal(signal.SIGINT)  # If we were interrupted, it may have no pid file yet.
        if is_own and lines and lines[0].isdecimal():
            with suppress(ProcessLookupError):
                os.kill(int(lines[0]), signal.SIGINT)
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._is_running() or self._socket_dir():
            if time.monotonic() > deadline:
                raise ServiceError(f"The embedded Postgres of {self._data_dir} does not stop. See its postgres.log.")
            time.sleep(0.005)
        if self._process:
            self._process.wait()
        is_own |= lines[1:2] == [str(self._cluster)]
        if is_own and len(lines) > 4 and lines[4].startswith(str(_SOCKETS / _SOCKET_PREFIX)):
            shutil.rmtree(lines[4], ignore_errors=True)

    @cached_property
    def _run_as(self) -> tuple[list[str], pwd.struct_passwd | None]:
        """Returns a command prefix, or else another user, to run Postgres with, since it refuses to run as root."""
        if os.geteuid() != 0:
            return [], None
        is_roots = not self._cluster.exists() or self._cluster.stat().st_uid == 0
        if (
            is_roots
            and shutil.which("unshare")
            and not subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode
        ):
            return _UNSHARE, None
        return [], pwd.getpwnam("nobody") if is_roots else pwd.getpwuid(self._cluster.stat().st_uid)

    def _own(self, folder: Path) -> Path:
        if user := self._run_as[1]:
            os.chown(folder, user.pw_uid, user.pw_gid)
        return folder

    def _launch(self, command: list[Any], output: Any, *descriptors: int) -> subprocess.Popen[bytes]:
        prefix, user = self._run_as
        identity: dict[str, Any] = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
        for path in (command[0], self._data_dir):
            if user and subprocess.run([shutil.which("test") or "/usr/bin/test", "-x", path], **identity).returncode:
                raise ServiceError(
                    f"Postgres refuses to run as root, `unshare --user` is missing or not allowed, and the user "
                    f"{user.pw_name} cannot reach {path}. Run as an ordinary user. {_WAY_OUT}"
                )
        return subprocess.Popen(
            [*prefix, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd="/",
            start_new_session=True,
            pass_fds=descriptors,
            **identity,
        )


def _identity(folder: Path) -> str:
    status = folder.stat()
    return f"{status.st_dev} {status.st_ino}"
