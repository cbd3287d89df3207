import signal
import sys

from countroom import own_packages  # noqa: F401  # Before anything imports indexer or verifier.
from countroom.cli import app
from countroom.cli.signals import Stopped, stop_on
from indexer.secrets import scrub
from verifier.errors import CountroomError


def execute(arguments: list[str]) -> int:
    """Runs a command, and returns its exit status."""
    try:
        app(arguments, prog_name="countroom")
    except CountroomError as error:
        print(scrub(str(error)), file=sys.stderr)
        return error.exit_status
    except SystemExit as stop:
        return int(stop.code or 0)
    except Stopped as stop:
        return stop.exit_status
    return 0


def main() -> None:
    for name in (signal.SIGTERM, signal.SIGHUP):
        stop_on(name, exit_status=128 + name)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(execute(sys.argv[1:]))


if __name__ == "__main__":
    main()
