"""Lets a running process take up new rules."""

from contextlib import suppress

from countroom.config import Config
from indexer.store.database import Connection
from verifier.errors import InputError


class CurrentConfig:
    """Holds a running process's configuration, and follows the file when `reverify` or `sync` applies new rules."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._modified_at = self._modified()

    def _modified(self) -> list[int] | None:
        with suppress(OSError):
            return [path.stat().st_mtime_ns for path in (self.config.path, *self.config.rule_files.paths)]
        return None

    @property
    def has_unapplied_edit(self) -> bool:
        """Says whether the files have been edited since `keep_up` last found their rules to be the ones in use."""
        return self._modified() != self._modified_at

    def keep_up(self, connection: Connection) -> None:
        """Takes up the edited contracts and rules of each chain whose stored verdicts were already derived by them."""
        modified_at = self._modified()
        if modified_at == self._modified_at:
            return
        try:
            reread = Config(self.config.path, needs_nodes=self.config.needs_nodes)
            edited = reread.plans
            self.config.rule_files.paths |= reread.rule_files.paths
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
