"""What all of a chain's games and pools post to: the batch's rows and findings."""

from collections import Counter
from collections.abc import Iterable

from verifier.books.contract import Contract
from verifier.books.faults import SEVERITY, Fault
from verifier.books.findings import Finding, finding_id
from verifier.books.memory import Memory
from verifier.books.pairing import Placement
from verifier.books.rows import Batch
from verifier.books.source import Source
from verifier.evm.logs import NO_HEADER, Log, Position


class Book:
    """Collects the current batch's rows and findings, for all of one chain's games and pools."""

    def __init__(self, chain_id: int, source: Source, memory: Memory) -> None:
        self.chain_id, self.source, self.memory = chain_id, source, memory
        self.archive = source.archive
        self.batch = Batch()
        self.batch_start, self.batch_end = NO_HEADER, -1
        """These are the header of the block before the batch, and the number of the batch's last block."""
        self.opened: dict[Placement, None] = {}
        """The bets that were placed in this batch, and are still open."""
        self.ignored: Counter[str] = Counter()
        """Counts the logs that concern no bet, by the reason."""
        self.is_posting = True
        """False while logs are handled only to learn which bets are open, or what the rules will ask the node."""
        # Only explain and try need each round's figures. Dropping them makes a sync 20% faster.
        self.keeps_bets = False
        self._reported: dict[bytes, list[tuple[bytes | None, Fault]]] = {}
        self._ids: dict[tuple[bytes, Position, int], list[bytes]] = {}

    def report(
        self,
        contract: Contract,
        log: Log,
        fault: Fault,
        player: bytes | None = None,
        currency: bytes | None = None,
        part: int = 0,
    ) -> None:
        """Adds a finding, unless the last one of this kind about the same bet and log was identical."""
        if self.is_posting:
            self.batch.disputed_blocks.add(log.block_number)
            earlier = self._reported.setdefault(finding_id(self.chain_id, contract.address, log, fault.kind, part), [])
            if (player, fault) not in earlier[-1:]:
                self.batch.findings.append(self.finding(contract, log, fault, player, currency, part, len(earlier)))
                earlier.append((player, fault))
                self._ids.setdefault((contract.address, log.position, part), []).append(self.batch.findings[-1].id)

    def dispute(self, placement: Placement) -> None:
        """Marks the blocks of a bet's placement and turns as disputed, since the rates taken there may be wrong."""
        self.batch.disputed_blocks.update(log.block_number for log in (placement.log, *placement.turns))

    def findings_at(self, contract: Contract, position: Position, part: int) -> list[bytes]:
        """The ids of this batch's findings about one bet at one log."""
        return self._ids.get((contract.address, position, part), [])

    def report_open(self, placement: Placement, fault: Fault) -> None:
        """Reports a fault of an open bet, at the log that placed it."""
        bet = placement.bet
        self.report(placement.contract, placement.log, fault, bet.player, bet.currency, placement.part)

    def finding(
        self,
        contract: Contract,
        log: Log,
        fault: Fault,
        player: bytes | None,
        currency: bytes | None,
        part: int = 0,
        repeat: int = 0,
    ) -> Finding:
        return Finding(
            id=finding_id(self.chain_id, contract.address, log, fault.kind, part, repeat),
            contract=contract,
            block_number=log.block_number,
            log_index=log.log_index,
            block_time=log.block_time,
            tx_hash=log.tx_hash or None,
            player=player,
            currency=currency,
            severity=fault.severity or SEVERITY[fault.kind],
            fault=fault,
            message=fault.message(contract.title, self.archive.token(currency)),
        )

    def stuck(self, placements: Iterable[Placement], limit_seconds: int) -> list[Finding]:
        template = f"has not settled a bet of {{}} within {limit_seconds:,} s"
        return [
            self.finding(p.contract, p.log, Fault("stuck", template, (p.staked,)), p.bet.player, p.bet.currency, p.part)
            for p in placements
        ]

    def take_batch(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        batch.opened, self.opened, self._reported, self._ids = list(self.opened), {}, {}, {}
        return batch
