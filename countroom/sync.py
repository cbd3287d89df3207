"""The one-off runs of the indexer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from countroom.bets.status import status
from countroom.config import Config
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from indexer.store.database import Database
from indexer.sync.follower import Follower
from indexer.sync.plan import Plan
from indexer.sync.repair import reverify_chain
from indexer.sync.writer import Progress
from indexer.threads import in_background, tune_interpreter
from verifier.errors import CountroomError


def sync(config: Config, database: Database, chain: str | None = None, to_block: int | None = None) -> Json:
    def index(plan: Plan, progress: Progress) -> None:
        with Follower(plan, database, progress) as follower:
            follower.converge(to_block)

    return _on_each_chain(config, database, chain, index)


def reverify(config: Config, database: Database, chain: str | None = None) -> Json:
    def derive(plan: Plan, progress: Progress) -> None:
        with database.connect() as connection:
            reverify_chain(plan, connection, progress)

    return _on_each_chain(config, database, chain, derive)


def repair(config: Config, database: Database, chain: str, from_block: int, to_block: int) -> Json:
    tune_interpreter()
    with _progress_bars() as bar, Follower(config.plan(chain), database, bar(chain)) as follower:
        return {"chain": chain, "from_block": from_block, "to_block": to_block, **follower.repair(from_block, to_block)}


def skip(config: Config, database: Database, chain: str, from_block: int, to_block: int) -> Json:
    with Follower(config.plan(chain), database) as follower:
        spans = follower.skip(from_block, to_block)
    return {"chain": chain, "gaps": [{"from_block": first, "to_block": last} for first, last in spans]}


def _on_each_chain(
    config: Config, database: Database, chain: str | None, work: Callable[[Plan, Progress], None]
) -> Json:
    """One chain's failure does not stop the others."""
    plans = [config.plan(chain)] if chain else list(config.plans.values())
    tune_interpreter()
    database.connect().close()
    with _progress_bars() as bar:
        runs = [in_background(work, plan, bar(plan.name)) for plan in plans]
        errors = [error for run in runs if (error := run.exception())]
    if len(errors) > 1 and all(isinstance(error, CountroomError) for error in errors):
        raise type(errors[0])("\n".join(dict.fromkeys(map(str, errors))))
    if errors:
        raise errors[0]
    with database.connect() as connection:
        return status(Session(connection, config))


@contextmanager
def _progress_bars() -> Iterator[Callable[[str], Progress]]:
    if not sys.stderr.isatty():
        yield lambda _: lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bars:

        def bar(name: str) -> Progress:
            task, first_blocks = bars.add_task(f"{name}: connecting", total=None), dict[str, int]()

            def update(activity: str, block: int, last_block: int) -> None:
                if last_block:
                    first = first_blocks.setdefault(activity, block - 1)
                    text = f"{name}: {activity} block {block:,} of {last_block:,}"
                    bars.update(task, description=text, completed=block - first, total=last_block - first)

            return update

        yield bar
