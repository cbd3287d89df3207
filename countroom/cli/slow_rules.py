"""Says where a rule is, when a command hangs in it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

logger = logging.getLogger(__name__)
PATIENCE_SECONDS = 5


@contextmanager
def naming_slow_rules() -> Iterator[None]:
    done = threading.Event()
    threading.Thread(target=_watch, args=[done], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(done: threading.Event) -> None:
    """Warns once about each call of a rule that is still running at two looks in a row."""
    before: dict[FrameType, str] = {}
    named: set[FrameType] = set()
    while not done.wait(PATIENCE_SECONDS):
        from verifier.rules.running import running_rules  # A quick command is over before this is loaded.

        now = running_rules()
        for call in (now.keys() & before.keys()) - named:
            logger.warning(f"A rule has been running for over {PATIENCE_SECONDS} s at {now[call]}. It may never end.")
        before, named = now, set(now.keys() & before.keys())
