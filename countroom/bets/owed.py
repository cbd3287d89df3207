"""Who is still owed what, up to the head."""

from countroom.bets.questions import Owed
from countroom.on_call.incidents import incident as describe_incident
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, hex_or_none, token_of
from indexer.store.database import fetch, fetch_value
from indexer.store.sql import statements
from verifier.evm.addresses import parse_address

SQL = statements(__file__)
COLUMNS = "chain address roles currency symbol decimals amount amount_in_tokens findings tx_hashes".split()


@report
def owed(session: Session, wanted: Owed) -> list[Json]:
    """Returns a row for each address and currency, with the largest debt of a currency first.

    A fee's recipient whose address is not known has a row of its own, with no address.
    """
    player, incident = wanted.player, wanted.incident
    if incident is not None:
        describe_incident(session, incident)  # Refuses one that does not exist.
    names = {each.id: each.name for each in session.chains(wanted.chain)}
    scope = {"chains": list(names), "address": parse_address(player) if player else None, "incident": incident}
    rows = []
    for row in fetch(session.connection, SQL["by_creditor"], scope):
        currency = session.currency(row["chain"], row["currency"])
        is_known = currency["decimals"] is not None
        rows.append(
            {
                "chain": names[row["chain"]],
                "address": hex_or_none(row["address"]),
                "roles": row["roles"],
                **currency,
                "amount": str(row["amount"]),
                "amount_in_tokens": token_of(currency).exact(row["amount"]) if is_known else None,
                "findings": [each.hex() for each in row["findings"]],
                "tx_hashes": list(map(hex_or_none, row["tx_hashes"])),
            }
        )
    return rows


def caveat(session: Session, chain: str | None = None) -> str | None:
    chains = [each.id for each in session.chains(chain)]
    count = fetch_value(session.connection, SQL["unchecked"], [chains])
    words = "could not be checked in full, so more may be owed. `countroom status` says why."
    return f"{count:,} {'bet' if count == 1 else 'bets'} {words}" if count else None


def by_place(session: Session, chain: int, address: bytes) -> dict[tuple[int, int, int], int]:
    """Returns what is still owed to one address, by the log and the part at which it fell due."""
    return {tuple(place): unpaid for *place, unpaid in session.connection.execute(SQL["by_place"], [chain, address])}
