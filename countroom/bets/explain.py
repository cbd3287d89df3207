"""A transaction's bets, from the database or from the node. Each of a bet's transactions gives the same account."""

from countroom.bets import transactions
from countroom.bets.explain_search import BetSearch
from countroom.bets.explain_stored import ExplainedBet, StoredBets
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
"""One bet's own logs cannot show these kinds of finding."""


def explain_indexed(session: Session, tx: str) -> Json:
    """Explains a transaction from the database alone, since a server never asks a node."""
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


def _stored(stored: StoredBets, chain: Chain, tx_hash: bytes, logs: list[Log], explained: list[ExplainedBet]) -> Json:
    found = stored.findings_near([*logs, *(log for story, _ in explained for log in story.logs)])
    result = _with_findings(tx_hash, chain.name, explained, found, indexed=True)
    for bet in result["bets"]:
        _show_wrong_stake(bet, found)
    return result


def _show_wrong_stake(bet: Json, findings: list[Json]) -> None:
    """Corrects the stake that moved from the bet's finding, since recalling a stored bet does not check its cash."""
    for finding in findings:
        is_of_stake = finding["kind"] == "transfer" and "stake" in finding["actual"]
        if is_of_stake and finding["id"] in bet["findings"] and bet["cash"]:
            shortfall = int(finding["expected"]["stake"]) - int(finding["actual"]["stake"])
            bet["cash"][0]["moved"] = str(int(bet["cash"][0]["due"]) - shortfall)


def explain_from_node(plan: Plan, tx_hash: bytes) -> Json | None:
    """Explains a transaction from the node's logs. Returns None if the node does not have it."""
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
        explained = []
        for story in search.stories(deriver, batch):
            if story.close:
                bet = closed_bet(deriver, batch, story.close)
            else:
                assert story.placement
                bet = open_bet(deriver, story.placement)
            reason = search.why_incomplete(*story.last.log.position) or bet["reason"]
            explained.append((story, bet | {"reason": reason}))

    found = [each for each in batch.findings if each.fault.kind not in _NEEDS_HISTORY] + search.double_settlements()
    candidates = [derived_finding(plan.name, each) for each in found]
    result = _with_findings(tx_hash, plan.name, explained, candidates, indexed=False)
    return result | {"events": _events(plan, deriver, own)}


def _with_findings(
    tx_hash: bytes, chain: str, explained: list[ExplainedBet], candidates: list[Json], *, indexed: bool
) -> Json:
    """Builds the explanation, with the findings that are about its bets or are in the transaction itself."""
    bets = [
        bet | {"transactions": story.transactions(), "findings": [each["id"] for each in story.findings(candidates)]}
        for story, bet in explained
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
