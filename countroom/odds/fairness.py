"""Observed returns beside expected ones, over every indexed round."""

from heapq import nlargest

from countroom.reports.session import Session, report
from countroom.reports.shapes import Json
from indexer.store import history
from indexer.store.segments import Segment, history_of
from indexer.store.tallies import luckiest, of_players
from verifier.books import fairness as tallies
from verifier.books.memory import CONTRACT, PLAYER, Memory
from verifier.evm.addresses import parse_address, to_hex
from verifier.odds.fairness import Summary, has_rounds, summarise

COLUMNS = (
    "chain",
    "game",
    "contract",
    "player",
    "rounds",
    "observed_return",
    "expected_return",
    "low",
    "high",
    "improbable",
)


@report
def fairness(session: Session, chain_name: str | None = None, player: str | None = None, limit: int = 20) -> Json:
    """Lists each game, and either the player asked for or each chain's `limit` players furthest above expectation."""
    games, players = [], []
    wanted = parse_address(player) if player else None
    for chain in session.chains(chain_name):
        segment = history_of(session.segments(chain))[-1]
        memory = history.load_memory(session.connection, segment)
        by_contract = tallies.read_tallies(memory, CONTRACT)
        for address, kind, title in session.contracts(chain):
            if summary := _summary(by_contract.get(address)):
                outcomes = [{"pays": name, "seen": seen, "expected": f"{due:.1f}"} for name, seen, due in summary.bands]
                identity = {"chain": chain.name, "game": kind, "title": title, "contract": to_hex(address)}
                figures = _figures(summary, tallies.has_raised(memory, CONTRACT, address))
                games.append(identity | figures | {"outcomes": outcomes})
        by_player = _players(session, segment, memory, wanted, limit)
        for address in nlargest(limit, by_player, key=lambda each: tallies.rank(memory, each, by_player[each])):
            if summary := _summary(by_player[address]):
                figures = _figures(summary, tallies.has_raised(memory, PLAYER, address))
                players.append({"chain": chain.name, "player": to_hex(address)} | figures)
    return {"games": games, "players": players}


def _players(
    session: Session, segment: Segment, memory: Memory, wanted: bytes | None, limit: int
) -> dict[bytes, bytes]:
    """Returns the tally of the player who is wanted, or else a set of tallies that includes the `limit` luckiest."""
    recent = tallies.read_tallies(memory, PLAYER)
    if wanted:
        return {wanted: recent[wanted]} if wanted in recent else of_players(session.connection, segment, [wanted])
    stored: dict[bytes, bytes] = {}
    while len(stored.keys() - recent.keys()) < limit:
        more = luckiest(session.connection, segment, len(stored) + limit, len(stored))
        if not more:
            break
        stored |= more
    return stored | recent


def _summary(tally: bytes | None) -> Summary | None:
    """Summarises a tally. Returns None for an empty one, which a settlement that played no round leaves."""
    return summarise(int.from_bytes(tally)) if tally and has_rounds(int.from_bytes(tally)) else None


def _figures(summary: Summary, is_raised: bool) -> Json:
    returns = {
        "observed_return": summary.observed,
        "expected_return": summary.expected,
        "low": summary.low,
        "high": summary.high,
    }
    return {
        "rounds": summary.rounds,
        **{name: f"{value:.6f}" for name, value in returns.items()},
        "improbable": is_raised,
    }
