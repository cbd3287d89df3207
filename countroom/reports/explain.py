"""A transaction's bets, from the database or from the node."""

from operator import attrgetter
from typing import Any

from countroom.reports.explain_search import Search
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, derived_finding, stored_finding
from countroom.reports.working import closed_bet, open_bet
from indexer.node.client import Node
from indexer.store import history
from indexer.store.chain import ChainStore, read_state
from indexer.store.database import Row, fetch, fetch_value
from indexer.store.sql import statements
from indexer.sync.chain_source import ChainSource
from indexer.sync.plan import Plan
from indexer.sync.recent import recall_rules
from verifier.books.deriver import Deriver
from verifier.books.records import BetPlace
from verifier.evm.addresses import parse_hash, to_hex
from verifier.evm.logs import MAX_LOG_INDEX, Log, Position

SQL = statements(__file__)
ROUND_COLUMNS = ("tx_hash", "log_index", "game", "status", "round", "result", "multiplier", "due", "paid")
_VERDICT = ("status", "reason", "draw_ok", "amounts_ok", "cash_ok")
_NEEDS_HISTORY = (
    "admin",
    "double_settlement",
    "orphan",
    "pool_balance",
    "unrecognised",
    "over_max_bet",
    "improbable",
    "rtp_drift",
)
"""The kinds that one bet's own logs cannot show."""


@report
def explain_stored(session: Session, tx_hash: bytes) -> Json | None:
    """Verdicts and findings are the stored ones. The arithmetic is worked out again from the stored logs."""
    for chain in session.chains():
        scope = {"chain": chain.id, "tx": tx_hash}
        block = fetch_value(session.connection, SQL["block"], scope)
        if block is None:
            continue
        bets = _Stored(session, chain).bets_of(tx_hash, block)
        closing: dict[str, list[Any]] = {
            "closing": [parse_hash(bet["tx_hash"]) for bet in bets],
            "blocks": [bet["block_number"] for bet in bets],
            "log_indexes": [MAX_LOG_INDEX if bet["log_index"] is None else bet["log_index"] for bet in bets],
        }
        closing["placing"] = [
            parse_hash(bet["placed_tx_hash"])
            for bet in bets
            if bet["checks"]["cash"] == "failed" and bet["placed_tx_hash"]
        ]
        found = [stored_finding(chain.name, row) for row in fetch(session.connection, SQL["findings"], scope | closing)]
        for bet in bets:
            _show_wrong_stake(bet, found)
        return explanation(tx_hash, chain.name, bets, found, indexed=True)
    return None


def _show_wrong_stake(bet: Json, findings: list[Json]) -> None:
    """A stored bet's placement is only recalled, so what came in for it is in its finding alone."""
    for finding in findings:
        is_its = (finding["kind"], finding["tx_hash"], finding["player"]) == (
            "transfer",
            bet["placed_tx_hash"],
            bet["player"],
        )
        if is_its and "stake" in finding["actual"] and bet["cash"]:
            shortfall = int(finding["expected"]["stake"]) - int(finding["actual"]["stake"])
            bet["cash"][0]["moved"] = str(int(bet["cash"][0]["due"]) - shortfall)


class _Stored:
    def __init__(self, session: Session, chain: Chain) -> None:
        self._connection, self._chain = session.connection, chain.id
        self._plan, state = session.config.plan(chain.name), read_state(session.connection, chain.name)
        assert state
        self._source = ChainSource(self._plan.settings, ChainStore(session.connection, state), None)
        self._of_rules = history.rule_positions(session.connection, chain.id)

    def _fetch(self, name: str, **scope: object) -> list[Row]:
        return fetch(self._connection, SQL[name], {"chain": self._chain, **scope})

    def bets_of(self, tx_hash: bytes, block: int) -> list[Json]:
        """Those that the transaction closed, then those that it placed or took a turn in, as they have ended since."""
        closed = self._closed_in(tx_hash, block)
        logs = self._logs_of(tx_hash, block)
        turned = self._fetch("turned", block=block, log_indexes=[log.log_index for log in logs])
        positions = {log.position for log in logs} | {(row["placed_block"], row["placed_log_index"]) for row in turned}
        deriver = self._recalled(positions, history.logs_of_bets(self._connection, self._chain, positions))
        bets, later = [bet for _, bet in closed], {}
        for placement in sorted(deriver.open_bets(), key=attrgetter("place")):
            (number, log_index), part = placement.log.position, placement.part
            if (number, log_index) not in positions or any(place == placement.place for place, _ in closed):
                continue
            still_open = [row["part"] for row in self._fetch("open_at", block=number, log_index=log_index)]
            if part in still_open:
                bets.append(open_bet(deriver, placement))
                continue
            count = sum(each.log is placement.log for each in deriver.open_bets()) - len(still_open)
            for row in self._fetch("closing", block=number, log_index=log_index, count=count):
                if row["tx_hash"] not in later:
                    later[row["tx_hash"]] = self._closed_in(row["tx_hash"], row["block_number"])
                if row["placed_part"] == part:
                    bets += [bet for place, bet in later[row["tx_hash"]] if place == placement.place]
        return sorted(bets, key=lambda bet: bet["status"] == "pending")

    def _closed_in(self, tx_hash: bytes, block: int) -> list[tuple[BetPlace | None, Json]]:
        rows = self._fetch("closed_in", block=block, tx=tx_hash)
        if not rows:
            return []
        logs = self._logs_of(tx_hash, block)
        stored = {(row["log_index"], _place(row) or row["part"]): row for row in rows}
        places = [place for row in rows if (place := _place(row))]
        of_bets = history.logs_of_bets(self._connection, self._chain, {place[:2] for place in places})
        deriver = self._recalled(
            {logs[0].position}, {position for position in of_bets if position < logs[0].position}, logs[0].position
        )
        deriver.keep_open(places)
        deriver.book.keeps_bets = True
        batch, bets = deriver.derive(logs), []
        for bet, derived in zip(batch.bets, batch.rows, strict=True):
            place = bet.placement.place if bet.placement else None
            row = stored.get((bet.log.log_index, place or bet.part), {})
            for name in _VERDICT if row else ():
                setattr(derived, name, row[name])
            bets.append((place, closed_bet(deriver, batch, bet, derived)))
        return bets

    def _logs_of(self, tx_hash: bytes, block: int) -> list[Log]:
        return [
            log for log in history.logs_between(self._connection, self._chain, block, block) if log.tx_hash == tx_hash
        ]

    def _recalled(self, around: set[Position], of_bets: set[Position], before: Position | None = None) -> Deriver:
        end = before or (max(around | of_bets)[0], MAX_LOG_INDEX)
        of_rules = {position for position in self._of_rules if position < end}
        deriver = self._plan.deriver(self._source)
        deriver.recall(history.transactions_at(self._connection, self._chain, of_bets | of_rules), of_bets, of_rules)
        return deriver


def _place(row: Row) -> BetPlace | None:
    return None if row["placed_block"] is None else (row["placed_block"], row["placed_log_index"], row["placed_part"])


def explain_from_node(plan: Plan, tx_hash: bytes) -> Json | None:
    """None if the node does not have the transaction."""
    with Node(plan.name, plan.settings) as node:
        [receipt] = node.receipt_logs([tx_hash])
        if receipt is None:
            return None
        if not any(log.address in plan.starts for log in receipt):
            return explanation(tx_hash, plan.name, [], [], indexed=False)
        search = Search(plan, node, receipt)
        deriver = search.plan().deriver(ChainSource(plan.settings, None, node))
        recall_rules(deriver, plan, node, search.first_block)
        deriver.book.keeps_bets = True
        batch = deriver.derive(search.needed_logs())

    bets = [
        closed_bet(deriver, batch, bet, row)
        for bet, row in zip(batch.bets, batch.rows, strict=True)
        if tx_hash in (bet.log.tx_hash, bet.placement and bet.placement.log.tx_hash)
    ]
    bets += [open_bet(deriver, placement) for placement in batch.opened if placement.log.tx_hash == tx_hash]
    for bet in bets:
        bet["reason"] = search.gap(bet["block_number"], bet["log_index"]) or bet["reason"]
    positions = {(bet["block_number"], bet["log_index"]) for bet in bets}
    candidates = [
        each for each in batch.findings if each.fault.kind not in _NEEDS_HISTORY
    ] + search.double_settlements()
    findings = [
        derived_finding(plan.name, each)
        for each in candidates
        if each.tx_hash == tx_hash or (each.block_number, each.log_index) in positions
    ]
    return explanation(tx_hash, plan.name, bets, findings, indexed=False)


def explanation(tx_hash: bytes, chain: str, bets: list[Json], findings: list[Json], *, indexed: bool) -> Json:
    return {"tx_hash": to_hex(tx_hash), "chain": chain, "indexed": indexed, "bets": bets, "findings": findings}
