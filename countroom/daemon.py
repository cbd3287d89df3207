"""`run` and `serve`: a thread for each chain and receiver, the watchdog and the HTTP server, until a signal comes."""

import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import closing, suppress
from functools import partial
from uuid import uuid4

import psycopg

from countroom.config import Config
from countroom.current_config import CurrentConfig
from countroom.logs import start_logging
from countroom.on_call.courier import Courier
from countroom.on_call.receivers import receivers
from countroom.on_call.watchdog import Watchdog
from countroom.server.access import TOKEN_FILE
from countroom.server.service import Service
from indexer.secrets import scrub
from indexer.store import chain, duties
from indexer.store.database import Database, describe
from indexer.sync.follower import Follower
from indexer.sync.lead import HistoryWaitsError, NoLeadError
from indexer.sync.poller import Poller
from indexer.threads import in_background, tune_interpreter
from verifier.errors import CountroomError, InputError

logger = logging.getLogger(__name__)

_MIN_LEASE_SECONDS = 2
_TICK_SECONDS = 0.5
_STOP_SECONDS = 2
_MAX_PAUSE_SECONDS = 5
_LOG_PROGRESS_SECONDS = 30
_COLLECT_SECONDS = 30

Task = Callable[[threading.Event], None]


class Daemon:
    def __init__(self, config: Config, database: Database) -> None:
        self._current, self._database = CurrentConfig(config), database
        self._id = str(uuid4())
        self._stop = threading.Event()
        self._couriers: list[Courier] = []
        self._refused: dict[str, InputError] = {}
        """These chains have never worked, because of the configuration."""
        self._leads = {name: threading.Event() for name in config.plans}
        """A chain's event is set while it has a lead."""
        self._logged_at: dict[str, float] = {}

    def run(
        self, *, should_follow: bool = True, also: Sequence[Task] = (), announce: Callable[[str], None] | None = None
    ) -> None:
        """Serves until a signal comes. `announce` is called with a link that signs in to the dashboard."""
        for name in (signal.SIGTERM, signal.SIGINT):
            signal.signal(name, lambda *_: self._stop.set())
        start_logging()
        config = self._current.config
        if should_follow:
            self._couriers = [Courier(receiver, config, self._database) for receiver in receivers(config)]
        self._database.connect().close()
        with Service(self._current, self._database, self._couriers) as service:
            tune_interpreter()
            tasks = [*also, *(self._follower_tasks() if should_follow else [])]
            running = [in_background(self._supervise, task) for task in tasks]
            token_source = config.data_dir / TOKEN_FILE if config.server.ops_token is None else "server.ops_token"
            logger.info("serving", extra={"url": config.public_url, "ops_token_in": token_source})
            if announce:
                announce(service.sign_in_link())
            self._wait_for_stop()
            futures.wait(running, _STOP_SECONDS)
        self._give_up_leases()
        if len(self._refused) == len(config.plans):
            raise next(iter(self._refused.values()))
        logger.info("stopped")

    def _wait_for_stop(self) -> None:
        """Polls for the stop, since a signal's handler runs in this thread and would deadlock with a wait on it."""
        collect_at = 0.0
        while not self._stop.is_set():
            time.sleep(0.05)
            if time.monotonic() >= collect_at:
                gc.collect()  # It is tuned to keep out of a backfill's way, but requests and errors leave cycles.
                collect_at = time.monotonic() + _COLLECT_SECONDS

    def _follower_tasks(self) -> list[Task]:
        config = self._current.config
        if not self._couriers:
            logger.warning(
                f"No alert receiver is configured, so nobody will be paged. Add [[alerts]] to {config.path}."
            )
        # A chain whose node is down from the start needs its row, to have an incident.
        with self._database.connect() as connection:
            for plan in config.plans.values():
                if not plan.settings.rpc:
                    raise InputError(f"chains.{plan.name}.rpc names no node. Add its URL.")
                chain.create(connection, plan.name, plan.settings.chain_id, plan.starts, plan.rules_hash)
        followers = [partial(task, name) for name in config.plans for task in (self._follow, self._lead)]
        return [
            *followers,
            *(task for courier in self._couriers for task in (courier.run, courier.run_direct)),
            Watchdog(config, self._database, self._couriers).run,
        ]

    def _supervise(self, task: Task) -> None:
        while not self._stop.is_set():
            try:
                task(self._stop)
            except BaseException:  # Signals reach only the main thread, and nothing else may end a task for good.
                logger.exception("a task failed, and starts again")
                self._stop.wait(_MAX_PAUSE_SECONDS)

    def _follow(self, name: str, stop: threading.Event) -> None:
        """Follows one chain. It returns when the chain's rules change, and the supervisor then calls it again."""
        with Follower(self._current.config.plans[name], self._database, partial(self._on_commit, name)) as follower:
            self._keep_polling(follower, stop, self._leads[name].set)

    def _lead(self, name: str, stop: threading.Event) -> None:
        """Follows the head for as long as the chain's history takes to load."""
        if self._leads[name].wait(_TICK_SECONDS):
            plan, progress = self._current.config.plans[name], partial(self._on_commit, name)
            with Follower(plan, self._database, progress, is_lead=True) as follower:
                try:
                    self._keep_polling(follower, stop, None)
                except NoLeadError:
                    self._leads[name].clear()
                    self._note(follower, None)

    def _keep_polling(self, follower: Follower, stop: threading.Event, on_lead: Callable[[], None] | None) -> None:
        plan, name = follower.plan, follower.plan.name
        poller = Poller(follower)
        failures = 0
        has_worked = on_lead is None  # A lead starts only on a chain that already works.
        lease_seconds = max(_MIN_LEASE_SECONDS, 3 * plan.settings.poll_seconds)
        if on_lead:
            follower.head_first.on_lead += [poller.close, on_lead]
        with closing(poller):
            while not stop.is_set():
                seconds = plan.settings.poll_seconds
                try:
                    self._current.keep_up(follower.connection)
                    if self._current.config.plans[name].rules_hash != plan.rules_hash:
                        return
                    if chain.hold_lease(follower.connection, name, self._id, lease_seconds):
                        seconds = min(poller.tick(), _TICK_SECONDS)
                        self._note(follower, None)
                        has_worked = True
                        self._refused.pop(name, None)
                    else:
                        poller.close()
                        poller.wake.clear()
                    failures = 0
                except HistoryWaitsError:
                    stop.wait(_TICK_SECONDS)
                except (CountroomError, psycopg.Error) as error:
                    failures += 1
                    self._on_failure(follower, describe(error), has_worked)
                    stop.wait(min(0.25 * 2 ** min(failures, 8), _MAX_PAUSE_SECONDS))
                else:
                    poller.wake.wait(seconds)

    def _note(self, follower: Follower, error: CountroomError | None) -> None:
        name = follower.plan.name
        if not follower.is_lead:
            chain.note_error(follower.connection, name, scrub(str(error)) if error else None)
        elif number := chain.id_of(follower.connection, name):
            duties.note(follower.connection, number, duties.LEAD, error)

    def _on_failure(self, follower: Follower, error: CountroomError, has_worked: bool) -> None:
        name = follower.plan.name
        if type(error) is InputError and not has_worked:
            self._refused[name] = error
            if len(self._refused) == len(self._current.config.plans):
                self._stop.set()
                return
        logger.error("chain not followed", extra={"chain": name, "reason": str(error)})
        with suppress(CountroomError, psycopg.Error):
            self._note(follower, error)

    def _on_commit(self, name: str, activity: str, block: int, last_block: int) -> None:
        for courier in self._couriers:
            courier.wake.set()
        if block and time.monotonic() >= self._logged_at.get(name, 0):
            self._logged_at[name] = time.monotonic() + _LOG_PROGRESS_SECONDS
            logger.info(activity, extra={"chain": name, "block": block, "last_block": last_block})

    def _give_up_leases(self) -> None:
        def give_up() -> None:
            with self._database.connect() as connection:
                connection.execute("UPDATE chains SET writer = NULL WHERE writer = %s", [self._id])

        futures.wait([in_background(give_up)], 1)
