"""Lets a running process take up new rules."""

from contextlib import suppress

from countroom.config import Config
from indexer.store.database import Connection
from verifier.errors import InputError


class CurrentConfig:
    """A long-running process's configuration, which follows the file when `reverify` or `sync` applies new rules."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._modified_at = self._modified()

    def _modified(self) -> int | None:
        with suppress(OSError):
            return self.config.path.stat().st_mtime_ns
        return None

    def keep_up(self, connection: Connection) -> None:
        """Takes the file's contracts and rules for each chain whose stored verdicts are already theirs."""
        modified_at = self._modified()
        if modified_at == self._modified_at:
            return
        try:
            edited = Config(self.config.path).plans
        except InputError:
            edited = {}
        applied: dict[str, str] = dict(connection.execute("SELECT name, rules_hash FROM chains").fetchall())
        changed = {
            name: edited[name]
            for name, plan in self.config.plans.items()
            if edited.get(name, plan).rules_hash != plan.rules_hash
        }
        self.config.plans |= {name: plan for name, plan in changed.items() if applied.get(name) == plan.rules_hash}
        if all(self.config.plans[name] is plan for name, plan in changed.items()):
            self._modified_at = modified_at
