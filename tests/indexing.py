"""What the tests of the indexer share: short pauses, and the state of a database to compare."""

from collections import Counter
from contextlib import contextmanager

import psycopg

from countroom.config import Config
from indexer.node import client, failover, questions
from indexer.settings import ChainSettings
from indexer.store import history, segments
from indexer.store.database import Database, fetch
from indexer.sync import follower
from tests.scripted.faults import on_range
from tests.scripted.records import expected

TABLES = "logs bets pending turns rule_logs totals split_totals findings ledger share_moves changes debts".split()
AMOUNTS = "wagered paid lp_fee protocol_fee paid_due lp_fee_due protocol_fee_due".split()


def shorten_pauses(monkeypatch):
    for module, name in (
        (failover, "_MAX_PAUSE_SECONDS"),
        (failover, "_RATE_LIMIT_PAUSE_SECONDS"),
        (follower, "_MAX_PAUSE_SECONDS"),
    ):
        monkeypatch.setattr(module, name, 0.002)
    monkeypatch.setattr(questions, "_LATE_RECEIPT_PAUSES", (0.002,) * 5)


def stored_state(url):
    """All that does not depend on where the steps ended, or on how many there were."""
    with psycopg.connect(url) as connection:
        state = {}
        for table in TABLES:
            query = f"SELECT (to_jsonb(t) - 'chain' - 'incident' - 'derived_in')::text FROM {table} t ORDER BY 1"
            state[table] = [row for (row,) in connection.execute(query)]
        [(name,)] = connection.execute("SELECT name FROM chains")
        state["memory"] = history.load_memory(connection, segments.of_chain(connection, name)[-1]).entries
        state["memory"] = {
            key: value for key, value in state["memory"].items() if value not in (b"0", b"{}")
        }  # As if unset.
        state["memory"].pop(b"last block", None)  # The end of the last step that had anything to save.
        columns = "indexed_block, indexed_hash, indexed_time, derive_from, is_stale, is_backfilling"
        state["cursor"] = fetch(connection, f"SELECT {columns} FROM cursors")
        return state


def assert_same_state(actual, clean):
    for name in clean:
        differing = sorted(set(actual[name]) ^ set(clean[name]))[:4] if name in TABLES else ""
        assert actual[name] == clean[name], f"{name} {differing}"


def assert_as_played(url, chain):
    """Compares with what the builders did. Stuck bets and thefts have no transaction there, and are left out."""
    due = expected(chain)
    with psycopg.connect(url) as connection:
        followed = {address for address, contract in chain.contracts.items() if contract.kind}
        logs = connection.execute("SELECT '0x' || encode(block_hash, 'hex'), log_index FROM logs").fetchall()
        assert sorted(logs) == sorted(
            (log["blockHash"], int(log["logIndex"], 16)) for log in chain.logs() if log["address"] in followed
        )
        bets = Counter(dict(connection.execute("SELECT status, count(*) FROM bets GROUP BY 1").fetchall()))
        [(bets["pending"],)] = connection.execute("SELECT count(*) FROM pending")
        assert bets == Counter(due.bets)
        query = "SELECT tx_hash, array_agg(kind ORDER BY kind) FROM v_findings WHERE kind <> 'stuck' GROUP BY 1"
        assert {tx: kinds for tx, kinds in connection.execute(query) if tx} == due.findings
        sums = ", ".join(f"sum({name}) AS {name}" for name in ("bets", *AMOUNTS))
        fees = fetch(connection, f"SELECT currency, {sums} FROM v_daily_fees GROUP BY 1 HAVING sum(bets) > 0")
        assert {(row["currency"], name): int(row[name]) for row in fees for name in ("bets", *AMOUNTS)} == {
            (currency, name): amount for currency, sums in due.fees.items() for name, amount in sums.items()
        }


@contextmanager
def following(project, progress=lambda *_: None, **options):
    """A follower that lives on between polls, as the daemon's does."""
    [plan] = Config(project.config).plans.values()
    with follower.Follower(plan, Database(project.database_url, None), progress, **options) as instance:
        yield instance


def client_of(*nodes, **settings):
    return client.Node("test", ChainSettings(chain_id=31337, rpc=[node.url for node in nodes], **settings))


def spans_of(node):
    """Collects the number of blocks in each range that is asked for from now on."""
    spans = []
    node.hooks.append(on_range(lambda first, last, _logs: spans.append(last - first + 1)))
    return spans
