"""A transaction's bets, from the database or from the node. Each of a bet's transactions gives the same account."""

from countroom.bets import transactions
from countroom.bets.explain_search import BetSearch
from countroom.bets.explain_stored import StoredBets, Told
from countroom.bets.story import event_name
from countroom.bets.working import closed_bet, open_bet
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, derived_finding
from indexer.node.client import Node
from indexer.sync.plan import Plan
from indexer.sync.replay import Replay
from indexer.sync.source import ChainSource
from verifier.books.derive import Deriver
from verifier.errors import NotFoundError
from verifier.evm.addresses import parse_hash, to_hex
from verifier.evm.logs import Log

ROUND_COLUMNS = ("tx_hash", "log_index", "game", "status", "round", "result", "multiplier", "due", "paid")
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


def explain_indexed(session: Session, tx: str) -> Json:
    """For a server, which never asks a node."""
    if (result := explain_stored(session, parse_hash(tx))) is None:
        raise NotFoundError("No indexed bet or pool has this transaction. `countroom explain` can ask the node.")
    return result


@report
def explain_stored(session: Session, tx_hash: bytes) -> Json | None:
    chains = [chain for chain in session.chains() if chain.name in session.config.plans]
    blocks = transactions.blocks_of(session, tx_hash)
    for chain in chains:
        if chain.id in blocks:
            stored = StoredBets(session, chain)
            logs = stored.logs_of(tx_hash, blocks[chain.id])
            result = _stored(stored, chain, tx_hash, logs, stored.bets_of(logs))
            events = _events(session.config.plan(chain.name), stored.blank, logs)
            return result | {"events": events, "moves": transactions.pool_moves(session, chain, logs)}
    for chain in chains:
        if placements := transactions.unused_draws(session, chain, tx_hash):
            stored = StoredBets(session, chain)
            own = [
                (story, bet)
                for block_number, placed_tx_hash, drawn_in in placements
                for story, bet in stored.bets_of(stored.logs_of(placed_tx_hash, block_number), drawn_in)
                if story.failed_draw and story.failed_draw.log.tx_hash == tx_hash
            ]
            if own:
                return _stored(stored, chain, tx_hash, [], own)
    return None


def _stored(stored: StoredBets, chain: Chain, tx_hash: bytes, logs: list[Log], told: list[Told]) -> Json:
    found = stored.findings_near([*logs, *(log for story, _ in told for log in story.logs)])
    result = _gathered(tx_hash, chain.name, told, found, indexed=True)
    for bet in result["bets"]:
        _show_wrong_stake(bet, found)
    return result


def _show_wrong_stake(bet: Json, findings: list[Json]) -> None:
    """A stored bet's placement is only recalled, so what came in for it is in its finding alone."""
    for finding in findings:
        is_of_stake = finding["kind"] == "transfer" and "stake" in finding["actual"]
        if is_of_stake and finding["id"] in bet["findings"] and bet["cash"]:
            shortfall = int(finding["expected"]["stake"]) - int(finding["actual"]["stake"])
            bet["cash"][0]["moved"] = str(int(bet["cash"][0]["due"]) - shortfall)


def explain_from_node(plan: Plan, tx_hash: bytes) -> Json | None:
    """None if the node does not have the transaction."""
    with Node(plan.name, plan.settings) as node:
        [receipt] = node.receipt_logs([tx_hash])
        if receipt is None:
            return None
        if not (own := [log for log in receipt if log.address in plan.starts]):
            return explanation(tx_hash, plan.name, [], [], indexed=False)
        search = BetSearch(plan, node, receipt)
        source = ChainSource(plan.settings, None, node)
        source.looks_back = False
        deriver = Replay.unstored(search.plan(), source, search.first_block).deriver
        deriver.book.keeps_bets = True
        batch = deriver.derive(search.needed_logs())
        told = []
        for story in search.stories(deriver, batch):
            if story.close:
                bet = closed_bet(deriver, batch, story.close)
            else:
                assert story.placement
                bet = open_bet(deriver, story.placement)
            told.append((story, bet | {"reason": search.why_incomplete(*story.last.log.position) or bet["reason"]}))

    found = [each for each in batch.findings if each.fault.kind not in _NEEDS_HISTORY] + search.double_settlements()
    result = _gathered(tx_hash, plan.name, told, [derived_finding(plan.name, each) for each in found], indexed=False)
    return result | {"events": _events(plan, deriver, own)}


def _gathered(tx_hash: bytes, chain: str, told: list[Told], candidates: list[Json], *, indexed: bool) -> Json:
    """With every finding of its bets, and the transaction's own."""
    bets = [
        bet | {"transactions": story.transactions(), "findings": [each["id"] for each in story.findings(candidates)]}
        for story, bet in told
    ]
    ids = {each for bet in bets for each in bet["findings"]}
    findings = [each for each in candidates if each["id"] in ids or each["tx_hash"] == to_hex(tx_hash)]
    return explanation(tx_hash, chain, bets, findings, indexed=indexed)


def _events(plan: Plan, deriver: Deriver, logs: list[Log]) -> list[Json]:
    return [
        {"contract": to_hex(log.address), "title": plan.followed[log.address].title, "name": event_name(deriver, log)}
        for log in logs
        if log.address in plan.followed
    ]


def explanation(tx_hash: bytes, chain: str, bets: list[Json], findings: list[Json], *, indexed: bool) -> Json:
    known = {"tx_hash": to_hex(tx_hash), "chain": chain, "indexed": indexed, "bets": bets, "findings": findings}
    return known | {"events": [], "moves": []}
