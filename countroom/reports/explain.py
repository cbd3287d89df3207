"""A transaction's bets, round by round, due beside paid."""

from fractions import Fraction
from itertools import zip_longest

from countroom.reports.explain_search import Search
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import (
    Json,
    amounts,
    currency_fields,
    decimal,
    derived_finding,
    hex_or_none,
    stored_finding,
)
from indexer.node.client import Node
from indexer.store import history
from indexer.store.chain import ChainStore, read_state
from indexer.store.database import fetch, fetch_value
from indexer.store.sql import statements
from indexer.sync.chain_source import ChainSource
from indexer.sync.plan import Plan
from verifier.books.deriver import Deriver
from verifier.books.records import Batch, Bet, BetRow, Placement
from verifier.evm.addresses import parse_hash, to_hex
from verifier.evm.tokens import Token

SQL = statements(__file__)
ROUND_COLUMNS = ("tx_hash", "log_index", "game", "status", "round", "result", "multiplier", "due", "paid")
_STANDS_ALONE = (
    "outcome",
    "multiplier",
    "fee_total",
    "fee_split",
    "rounding",
    "invalid_bet",
    "stop_rule",
    "refund",
    "transfer",
    "undecodable",
)
"""The kinds that need no history but the bet's own."""


@report
def explain_stored(session: Session, tx_hash: bytes) -> Json | None:
    """Verdicts and findings are the stored ones. The arithmetic is worked out again from the stored logs."""
    for chain in session.chains():
        scope = {"chain": chain.id, "tx": tx_hash}
        block = fetch_value(session.connection, SQL["block"], scope)
        if block is None:
            continue
        bets = [_as_closed(session, chain, bet) for bet in _recompute(session, chain, tx_hash, block)]
        closing = {
            "closing": [parse_hash(bet["tx_hash"]) for bet in bets],
            "blocks": [bet["block_number"] for bet in bets],
            "log_indexes": [bet["log_index"] for bet in bets],
        }
        found = fetch(session.connection, SQL["findings"], scope | closing)
        return _report(tx_hash, chain.name, bets, [stored_finding(chain.name, row) for row in found], indexed=True)
    return None


def _recompute(session: Session, chain: Chain, tx_hash: bytes, block: int) -> list[Json]:
    connection, plan = session.connection, session.config.plan(chain.name)
    state = read_state(connection, chain.name)
    assert state
    rows = fetch(connection, SQL["bets"], {"chain": chain.id, "tx": tx_hash, "block": block})
    logs = [log for log in history.logs_between(connection, chain.id, block, block) if log.tx_hash == tx_hash]
    paired = [row for row in rows if row["placed_block"] is not None]
    is_ambiguous = {(row["placed_block"], row["placed_log_index"]): row["is_ambiguous"] for row in paired}
    recalled = [*is_ambiguous, *history.rule_positions(connection, chain.id)]

    deriver = plan.deriver(ChainSource(plan.settings, ChainStore(connection, state), None))
    deriver.book.keeps_bets = True
    deriver.recall(
        history.logs_at(connection, chain.id, [position for position in recalled if position < logs[0].position]),
        {position for position in is_ambiguous if is_ambiguous[position]},
    )
    stored = {row["log_index"]: {"status": row["status"], "reason": row["reason"]} for row in rows}
    return [bet | stored.get(bet["log_index"], {}) for bet in _bets(deriver, deriver.derive(logs), tx_hash)]


def _as_closed(session: Session, chain: Chain, bet: Json) -> Json:
    """A bet that the transaction left open is shown as it has ended since, if it has."""
    if bet["status"] != "pending":
        return bet
    placement = {"chain": chain.id, "block": bet["block_number"], "log_index": bet["log_index"]}
    for row in fetch(session.connection, SQL["closing"], placement):
        closed = _recompute(session, chain, row["tx_hash"], row["block_number"])
        return next(each for each in closed if each["log_index"] == row["log_index"])
    return bet


def explain_from_node(plan: Plan, tx_hash: bytes) -> Json | None:
    """None if the node does not have the transaction."""
    with Node(plan.name, plan.settings) as node:
        [receipt] = node.receipt_logs([tx_hash])
        if receipt is None:
            return None
        if not any(log.address in plan.starts for log in receipt):
            return _report(tx_hash, plan.name, [], [], indexed=False)
        search = Search(plan, node, receipt)
        deriver = search.plan().deriver(ChainSource(plan.settings, None, node))
        deriver.book.keeps_bets = True
        batch = deriver.derive(search.needed_logs())

    bets = [
        bet | ({"reason": reason} if (reason := search.gap(bet["block_number"], bet["log_index"])) else {})
        for bet in _bets(deriver, batch, tx_hash)
    ]
    positions = {(bet["block_number"], bet["log_index"]) for bet in bets}
    candidates = [each for each in batch.findings if each.fault.kind in _STANDS_ALONE] + search.double_settlements()
    findings = [
        derived_finding(plan.name, each)
        for each in candidates
        if each.tx_hash == tx_hash or (each.block_number, each.log_index) in positions
    ]
    return _report(tx_hash, plan.name, bets, findings, indexed=False)


def _report(tx_hash: bytes, chain: str, bets: list[Json], findings: list[Json], *, indexed: bool) -> Json:
    return {"tx_hash": to_hex(tx_hash), "chain": chain, "indexed": indexed, "bets": bets, "findings": findings}


def _bets(deriver: Deriver, batch: Batch, tx_hash: bytes) -> list[Json]:
    """Those that the transaction closed or placed."""
    closed = [
        _closed(deriver, bet, row)
        for bet, row in zip(batch.bets, batch.rows, strict=True)
        if tx_hash in (bet.log.tx_hash, bet.placement and bet.placement.log.tx_hash)
    ]
    still_open = [placement for placement in batch.opened if placement.log.tx_hash == tx_hash]
    return closed + [_open(deriver, placement) for placement in still_open]


def _common(deriver: Deriver, event: Bet | Placement, placement: Placement | None) -> Json:
    contract = event.contract
    terms = deriver.handlers[contract.address].describe(placement.terms) if placement else {}
    token: Token = deriver.book.source.token(event.currency)
    return {
        "tx_hash": to_hex(event.log.tx_hash),
        "block_number": event.log.block_number,
        "log_index": event.log.log_index,
        "contract": to_hex(contract.address),
        "game": contract.settings.kind,
        "title": contract.title,
        "player": hex_or_none(event.player),
        **currency_fields(event.currency, token),
        "placed_tx_hash": to_hex(placement.log.tx_hash) if placement else None,
        "staked": str(placement.staked) if placement else None,
        **{name: str(terms[name]) if terms else None for name in ("stake", "stop_gain", "stop_loss")},
        "choice": {name: str(value) for name, value in terms.get("choice", {}).items() if value is not None},
    }


def _open(deriver: Deriver, placement: Placement) -> Json:
    unsettled: Json = {
        "status": "pending",
        "reason": None,
        "wagered": "0",
        "expected": None,
        "actual": None,
        "rounds": [],
    }
    return _common(deriver, placement, placement) | unsettled


def _closed(deriver: Deriver, bet: Bet, row: BetRow) -> Json:
    verdict = bet.verdict
    unit = verdict.chances.unit if verdict.chances else 1
    columns = zip_longest(verdict.results, verdict.multipliers, verdict.payouts_due, verdict.payouts)
    rounds = [
        {
            "round": number,
            "result": str(result),
            "multiplier": None if multiplier is None else decimal(Fraction(multiplier, unit), 6),
            "due": None if due is None else str(due),
            "paid": None if paid is None else str(paid),
        }
        for number, (result, multiplier, due, paid) in enumerate(columns, 1)
    ]
    return _common(deriver, bet, bet.placement) | {
        "status": row.status,
        "reason": row.reason,
        "wagered": str(verdict.wagered),
        "expected": amounts(verdict.due.by_name()) if verdict.due else None,
        "actual": amounts(verdict.booked.by_name()) if row.status != "refunded" else None,
        "rounds": rounds,
    }
