"""Programs from conda-forge, installed into the user's cache on first use."""

import asyncio
import fcntl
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
                try:
                    asyncio.run(_download(f"{package} {major_version}.*", prefix))
                except Exception as error:  # rattler's exceptions share no base class.
                    raise ServiceError(f"Could not fetch {package} from conda-forge: {error}") from error
                finished.touch()
    return prefix / "bin"


async def _download(requirement: str, prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(["conda-forge"], [requirement], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        print(install(package=sys.argv[1], major_version=int(sys.argv[2])))
    except ServiceError as error:
        sys.exit(str(error))
