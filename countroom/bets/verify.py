"""The verdict on a file, with no node and no database."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from hashlib import blake2b
from pathlib import Path

from countroom.files.deployments import Deployment, choose
from countroom.files.file_archive import FileArchive
from countroom.files.log_spool import LogSpool
from countroom.files.source import name_of
from countroom.files.tables import read_table
from countroom.reports.shapes import FINDING_COLUMNS, Json, decimal, derived_finding, no_checks
from verifier.books.checks import CHECK_RESULTS, STATUSES
from verifier.books.derive import Deriver
from verifier.books.faults import SEVERITY
from verifier.books.rows import Batch
from verifier.books.source import Source
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log
from verifier.rules import Game
from verifier.rules.blueprint import built_in, unattached

BATCH_LOGS = 2_000
_NOT_FOLLOWED = "from contracts that are not followed"


@dataclass
class Report:
    bets: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATUSES, 0))
    checks: dict[str, dict[str, int]] = field(default_factory=no_checks)
    unchecked: Counter[str] = field(default_factory=Counter)
    """This counts the reasons why draws and cash were not checked, where a node was asked."""
    rounds: int = 0
    checked: int = 0
    """This counts the bets that were compared with the rules, whether they passed or not."""
    findings: list[Json] = field(default_factory=list)
    unverifiable: Counter[str] = field(default_factory=Counter)
    logs: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    unsplit_fees: int = 0
    notes: list[str] = field(default_factory=list)

    def count(self, batch: Batch) -> None:
        for bet in batch.rows:
            self.bets[bet.status] += 1
            self.rounds += bet.rounds
            if bet.status != "refunded":
                for tally, result in zip(self.checks.values(), (bet.draw_ok, bet.amounts_ok, bet.cash_ok), strict=True):
                    tally[CHECK_RESULTS[result]] += 1
            if bet.status == "unverifiable":
                self.unverifiable[bet.reason or ""] += 1
            elif bet.placed_block is not None:
                self.checked += 1
        self.unsplit_fees += batch.unsplit_fees

    def note_unsplit_fees(self) -> None:
        if self.unsplit_fees:
            self.notes.append(
                f"Fee splits that were not checked, for want of their pool's logs: {self.unsplit_fees:,}. "
                "A finding shows such a fee whole."
            )

    def count_open(self, deriver: Deriver) -> None:
        """Counts the bets that are still open, and the ignored logs. Call it once, after the last batch."""
        for placement in deriver.open_bets():
            is_judged = placement.outcome and not placement.outcome.due
            self.bets["unverifiable" if is_judged else "pending"] += 1
            if placement.outcome and is_judged:
                self.unverifiable[placement.outcome.amounts.reason or "its terms are outside the rules"] += 1
        self.ignored += deriver.book.ignored


def verify_logs(file: LogSpool, known: Sequence[Deployment], known_from: str) -> Report:
    unfollowed = file.addresses.copy()
    report = Report(
        logs=unfollowed.total() + file.ignored.total(), ignored=file.ignored.copy(), notes=file.notes.copy()
    )
    for deployment, addresses in choose(known, set(unfollowed)):
        _verify_deployment(report, deployment, file, addresses)
        for address in addresses:
            del unfollowed[address]
    report.ignored += Counter({_NOT_FOLLOWED: unfollowed.total()})
    report.findings.sort(key=lambda finding: (finding["block_number"], finding["log_index"]))
    if not any(report.bets.values()):
        raise InputError(_why_no_bet(file.name, report, unfollowed, known_from))
    report.note_unsplit_fees()
    return report


def _verify_deployment(report: Report, deployment: Deployment, file: LogSpool, addresses: set[bytes]) -> None:
    source = Source(FileArchive(deployment.native_symbol, file.database))
    deriver = Deriver(deployment.chain_id, deployment.contracts, source)
    over_cap = 0
    for blocks in _in_batches(file.blocks(addresses)):
        batch = deriver.derive(blocks)
        report.count(batch)
        # The cap follows from the pool's assets, of which a file may show only a part.
        certain = [finding for finding in batch.findings if finding.fault.kind != "over_max_bet"]
        over_cap += len(batch.findings) - len(certain)
        report.findings += [derived_finding(deployment.chain, finding) for finding in certain]
    report.count_open(deriver)
    if over_cap:
        report.notes.append(f"Stakes above the Kelly cap, if the file shows all of the pool's assets: {over_cap:,}.")


def _in_batches(blocks: Iterator[list[Log]]) -> Iterator[list[Log]]:
    batch: list[Log] = []
    for logs in blocks:
        batch += logs
        if len(batch) >= BATCH_LOGS:
            yield batch
            batch = []
    if batch:
        yield batch


def _why_no_bet(name: str, report: Report, unfollowed: Counter[bytes], known_from: str) -> str:
    if not report.logs:
        return " ".join([f"{name} holds no logs, so no bet was recognised.", *report.notes])
    lines = [f"No bet was recognised in {name}. Logs read: {report.logs:,}."]
    lines += [f"  {count:,} {reason}" for reason, count in report.ignored.most_common()]
    lines += [f"  {finding['message']}" for finding in report.findings[:3]]
    if unfollowed:
        busiest = ", ".join(checksummed(address) for address, _ in unfollowed.most_common(3))
        lines.append(f"Not in {known_from}: {busiest}. List a game under [[contracts]] in countroom.toml.")
    return "\n".join(lines)


def verify_table(path: Path, name: str, rule: type[Game]) -> Report:
    game, report, losses = unattached(built_in(rule)), Report(), 0
    assert isinstance(game, Game)
    for row in read_table(path, rule.columns):
        fault = game.check_row(row)
        report.bets["mismatched" if fault else "verified"] += 1
        if fault is None:
            losses += not row.number("payout")
            continue
        cells = [decimal(Fraction(row.number(column))) for column in rule.columns]
        finding = {
            "id": blake2b(f"{name}/{row.line}/{cells}".encode(), digest_size=12).hexdigest(),
            "game": name,
            "currency": rule.table_currency,
            "kind": fault.kind,
            "severity": SEVERITY[fault.kind],
            "expected": {} if fault.due is None else {"payout": decimal(fault.due)},
            "actual": {"payout": decimal(fault.paid)},
            "message": fault.message,
            "line": row.line,
        }
        report.findings.append(dict.fromkeys(FINDING_COLUMNS) | finding)
    report.rounds = report.checked = sum(report.bets.values())
    report.checks["amounts"] |= {"passed": report.bets["verified"], "failed": report.bets["mismatched"]}
    report.checks["draw"]["unchecked"] = report.checks["cash"]["unchecked"] = report.checked
    if not report.checked:
        raise InputError(f"{name_of(path)} has no bet below its headings.")
    if losses:
        report.notes.append(f"Losses, taken as such since a table does not show what was drawn: {losses:,}.")
    return report
