"""Observed returns beside expected ones, over every indexed round."""

from heapq import nlargest

from countroom.reports.session import Session, report
from countroom.reports.shapes import Json
from indexer.store import history
from verifier.books import tallies
from verifier.evm.addresses import parse_address, to_hex
from verifier.odds.fairness import CONTRACT, PLAYER, Summary, excess, summarise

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
    """Lists the `limit` players of each chain who are furthest above expectation, or the one asked for."""
    games, players = [], []
    wanted = parse_address(player) if player else None
    for chain in session.chains(chain_name):
        memory = history.load_memory(session.connection, chain.id)
        query = "SELECT address, kind, title FROM contracts WHERE chain = %s ORDER BY kind, address"
        by_contract = tallies.read_tallies(memory, tallies.CONTRACT_PREFIX)
        for address, kind, title in session.connection.execute(query, [chain.id]).fetchall():
            if address in by_contract and by_contract[address][0] != CONTRACT.empty:
                summary = summarise(by_contract[address][0])
                outcomes = [{"pays": name, "seen": seen, "expected": f"{due:.1f}"} for name, seen, due in summary.bands]
                identity = {"chain": chain.name, "game": kind, "title": title, "contract": to_hex(address)}
                games.append(identity | _figures(summary, by_contract[address][1]) | {"outcomes": outcomes})
        by_player = tallies.read_tallies(memory, tallies.PLAYER_PREFIX)
        # A settlement that played no round leaves an empty tally.
        listed = [each for each, (tally, _) in by_player.items() if wanted in (None, each) and tally != PLAYER.empty]
        for address in nlargest(limit, listed, key=lambda each: (by_player[each][1], excess(by_player[each][0]))):
            tally, is_raised = by_player[address]
            players.append({"chain": chain.name, "player": to_hex(address)} | _figures(summarise(tally), is_raised))
    return {"games": games, "players": players}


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
