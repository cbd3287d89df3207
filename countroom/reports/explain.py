"""A transaction's bets, round by round, due beside paid."""

from fractions import Fraction
from itertools import zip_longest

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
from indexer.addresses import to_hex
from indexer.chain_source import ChainSource
from indexer.deriver import Deriver
from indexer.logs import Log
from indexer.node.client import Node
from indexer.node.steps import StepReader
from indexer.plan import Plan
from indexer.records import Batch, Bet, Placement
from indexer.store import history
from indexer.store.chain import ChainStore, read_state
from indexer.store.database import fetch
from indexer.store.sql import statements
from verifier.tokens import Token

SQL = statements(__file__)
ROUND_COLUMNS = ("tx_hash", "log_index", "game", "status", "round", "result", "multiplier", "due", "paid")
_LOOK_BACK_BLOCKS = (50, 5_000, 100_000)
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
        rows, found = fetch(session.connection, SQL["bets"], scope), fetch(session.connection, SQL["findings"], scope)
        open_rows = [] if rows else fetch(session.connection, SQL["pending"], scope)
        if rows or found or open_rows:
            bets = _recompute(session, chain, tx_hash, rows or open_rows)
            findings = [stored_finding(chain.name, row) for row in found]
            return {
                "tx_hash": to_hex(tx_hash),
                "chain": chain.name,
                "indexed": True,
                "bets": bets,
                "findings": findings,
            }
    return None


def _recompute(session: Session, chain: Chain, tx_hash: bytes, rows: list[Json]) -> list[Json]:
    connection, state = session.connection, read_state(session.connection, chain.name)
    if not rows or not state:
        return []
    plan, block = session.config.plan(chain.name), rows[0]["block_number"]
    logs = [log for log in history.logs_between(connection, chain.id, block, block) if log.tx_hash == tx_hash]
    placed = {
        (row["placed_block"], row["placed_log_index"]): row["is_ambiguous"]
        for row in rows
        if row.get("placed_block") is not None
    }
    earlier = [each for each in [*placed, *history.rule_positions(connection, chain.id)] if each < logs[0].position]
    deriver = plan.deriver(ChainSource(plan.settings, ChainStore(connection, state), None))
    deriver.book.keeps_rounds = True
    deriver.recall(history.logs_at(connection, chain.id, earlier), {each for each in placed if placed[each]})
    stored = {row["log_index"]: row for row in rows}
    return [
        bet | {key: stored[bet["log_index"]][key] for key in ("status", "reason")}
        for bet in _bets(deriver, deriver.derive(logs), tx_hash)
        if bet["log_index"] in stored
    ]


def explain_from_node(plan: Plan, tx_hash: bytes) -> Json | None:
    """None if the node does not have the transaction. Reads back from its block until each bet's placement is found."""
    with Node(plan.name, plan.settings) as node:
        [receipt] = node.receipt_logs([tx_hash])
        if receipt is None:
            return None
        bets: list[Json] = []
        findings = []
        addresses = {log.address for log in receipt} & plan.starts.keys()
        block = node.header(receipt[0].block_number) if addresses else None
        reader, logs = StepReader(node), list[Log]()
        read_from = block.number + 1 if block else 0
        for depth in _LOOK_BACK_BLOCKS if block else ():
            assert block
            first = max(block.number - depth, 0)
            steps = reader.steps(dict.fromkeys(addresses, 0), first, read_from - 1, block, is_final=True)
            logs, read_from = [log for step in steps for log in step.logs] + logs, first
            source = ChainSource(plan.settings, None, node)
            deriver = plan.starting_at(first, addresses).deriver(source)
            deriver.book.keeps_rounds = True
            batch = deriver.derive(logs)
            bets = _bets(deriver, batch, tx_hash)
            findings = [
                derived_finding(plan.name, f)
                for f in batch.findings
                if f.tx_hash == tx_hash and f.fault.kind in _STANDS_ALONE
            ]
            if all(bet.placement for bet in batch.bets if bet.log.tx_hash == tx_hash):
                break
    return {"tx_hash": to_hex(tx_hash), "chain": plan.name, "indexed": False, "bets": bets, "findings": findings}


def _bets(deriver: Deriver, batch: Batch, tx_hash: bytes) -> list[Json]:
    """Those that the transaction closed or placed."""
    closed = [bet for bet in batch.bets if tx_hash in (bet.log.tx_hash, bet.placement and bet.placement.log.tx_hash)]
    still_open = [placement for placement in batch.opened if placement.log.tx_hash == tx_hash]
    return [_closed(deriver, bet) for bet in closed] + [_open(deriver, placement) for placement in still_open]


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


def _closed(deriver: Deriver, bet: Bet) -> Json:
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
        "status": bet.status,
        "reason": verdict.reason,
        "wagered": str(verdict.wagered),
        "expected": amounts(verdict.due.by_name()) if verdict.due else None,
        "actual": amounts(verdict.booked.by_name()) if bet.status != "refunded" else None,
        "rounds": rounds,
    }
