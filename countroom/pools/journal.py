"""A statement as an accountant's journal. A pool's rows, from the opening value on, add up to its closing value."""

from collections import deque
from collections.abc import Iterator

from countroom.pools.discretion import WITHHELD_NOTE
from countroom.pools.holding import Holding
from countroom.pools.lines import EARNINGS, LOSS, by_pool
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time, token_of
from verifier.books.pools.statement import FLOWS

COLUMNS = (
    *("date", "chain", "pool", "address", "line", "amount", "symbol", "tx_hash"),
    *("time", "block_number", "currency", "note"),
)
_LOSS_NOTE = "Loss: assets left the pool that no bet or withdrawal explains (pool_balance)."


@report
def journal(session: Session, result: Json) -> list[Json]:
    """Turns an `lp_report` into the journal's rows. If it is by month or day, so are the rows of earnings."""
    return [row for entries in by_pool(result["pools"]).values() for row in _rows(session, result, entries)]


def _rows(session: Session, result: Json, entries: list[Json]) -> Iterator[Json]:
    first, last, token = entries[0], entries[-1], token_of(entries[0])

    def row(time: str | None, block: int, line: str, amount: int, note: str = "", tx_hash: str | None = None) -> Json:
        whose = first["chain"], first["pool"], result["address"]
        what = line, token.exact(amount), token.symbol, tx_hash
        return dict(
            zip(COLUMNS, (time and time[:10], *whose, *what, time, block, first["currency"], note), strict=True)
        )

    gaps = [gap for gap in result["missing"] if gap["chain"] == first["chain"] and gap["pool"] in (None, first["pool"])]
    notes = [gap["message"] for gap in gaps]
    if first["withheld"]:
        notes.append(WITHHELD_NOTE)
    yield row(first["from_time"], first["from_block"], "opening_value", int(first["opening_value"]), " ".join(notes))

    movements = deque(Holding(session, result["address"], entries).movements())
    for entry in entries:
        rest = {line: FLOWS.get(line, 1) * int(entry[line]) for line in (*FLOWS, *EARNINGS)}
        while movements and movements[0].block_number <= entry["to_block"]:
            move = movements.popleft()
            rest[move.line] -= move.amount
            yield row(iso_time(move.time), move.block_number, move.line, move.amount, "", hex_or_none(move.tx_hash))
        end = entry["to_time"], entry["to_block"]
        if loss := int(entry[LOSS] or 0):
            rest["other"] -= loss
            yield row(*end, "other", loss, _LOSS_NOTE)
        remarks = {"unverified": WITHHELD_NOTE} if entry["withheld"] else {}
        yield from (row(*end, line, amount, remarks.get(line, "")) for line, amount in rest.items() if amount)

    doubts = []
    if not first["reconciled"] or not last["reconciled"]:
        doubts.append("Not reconciled.")
    if not last["final"]:
        doubts.append("Not yet final.")
    basis = f"Last block {last['to_block_hash'] or 'of unknown hash'}. Rules {last['rules']}."
    yield row(
        last["to_time"], last["to_block"], "closing_value", int(last["closing_value"]), " ".join([*doubts, basis])
    )
