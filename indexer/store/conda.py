"""Programs from conda-forge, installed into the user's cache on first use."""

import asyncio
import fcntl
import subprocess
import sys
from pathlib import Path

from platformdirs import site_cache_path, user_cache_path

from verifier.errors import ServiceError


def cache_dir() -> Path:
    return user_cache_path("countroom", ensure_exists=True)


def install(package: str, major_version: int, *, is_shared: bool = False) -> Path:
    """Returns the folder that holds the package's programs."""
    cache = site_cache_path("countroom") if is_shared else cache_dir()
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / f"{package}-{major_version}"
    finished = prefix / ".installed"
    if not finished.exists():
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                print(f"Fetching {package} {major_version} from conda-forge, once.", file=sys.stderr)
                _download_apart(package, major_version, finished)
    return prefix / "bin"


def _download_apart(package: str, major_version: int, finished: Path) -> None:
    """Downloads in a process whose exit status is ignored, since rattler's threads can crash it as it exits."""
    module = ["-P", "-m", "countroom.own_packages", __spec__.name]
    command = [sys.executable, *module, package, str(major_version), str(finished)]
    errors = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True).stderr
    if not finished.exists():
        raise ServiceError(f"Could not fetch {package} from conda-forge: {errors.strip() or 'the download crashed'}")


async def _download(requirement: str, prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(["conda-forge"], [requirement], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


def _main(package: str, major_version: str, finished: str | None = None) -> None:
    """Installs the package, and prints its programs' folder. Given the file that marks it finished, it downloads."""
    try:
        if finished:
            asyncio.run(_download(f"{package} {major_version}.*", Path(finished).parent))
            Path(finished).touch()
        else:
            print(install(package, int(major_version)))
    except Exception as error:  # rattler's exceptions share no base class.
        sys.exit(str(error))


if __name__ == "__main__":
    _main(*sys.argv[1:])
