"""Finds the anvil program, or installs Foundry's npm package into the user's cache on first use."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from countroom.devnet.errors import ServiceError

VERSION = "1.7.1"
_WAY_OUT = "Install Foundry yourself, so that `anvil` is on PATH."


def anvil_path() -> Path:
    if on_path := shutil.which("anvil"):
        return Path(on_path)
    prefix = user_cache_path("countroom", ensure_exists=True) / f"anvil-{VERSION}"
    finished = prefix / ".installed"
    if not finished.exists():
        with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                _install(prefix)
                _binary(prefix)  # npm skips a platform's package silently, and that must not count as finished.
                finished.touch()
    return _binary(prefix)


def _install(prefix: Path) -> None:
    environment = dict(os.environ)
    if not shutil.which("npm"):
        environment["PATH"] = os.pathsep.join([_install_node(), *os.get_exec_path()])
    print(f"Fetching anvil {VERSION} from npm, once.", file=sys.stderr)
    prefix.mkdir(exist_ok=True)
    options = ["--prefix", str(prefix), "--include=optional", "--ignore-scripts", "--no-audit", "--no-fund"]
    command = ["npm", "install", *options, f"@foundry-rs/anvil@{VERSION}"]
    try:
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=600)
    except subprocess.CalledProcessError as error:
        raise ServiceError(f"npm could not fetch anvil. {_WAY_OUT} npm said:\n{error.stderr.strip()}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"npm could not fetch anvil: {error}. {_WAY_OUT}") from error


def _install_node() -> str:
    """Returns the folder that holds npm. It takes another process, since `indexer` may be the user's in this one."""
    command = [sys.executable, "-P", "-m", "countroom.own_packages", "indexer.store.conda", "nodejs", "22"]
    conda = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if conda.returncode:
        raise ServiceError(f"Fetching anvil takes npm, which is missing and could not be installed. {_WAY_OUT}")
    return conda.stdout.strip()


def _binary(prefix: Path) -> Path:
    """The package's own `anvil` is a wrapper that needs Node.js. The real one is in the package for this platform."""
    for binary in prefix.glob("node_modules/@foundry-rs/anvil-*/bin/anvil"):
        return binary
    raise ServiceError(f"npm left no anvil for this platform in {prefix}. {_WAY_OUT}")
