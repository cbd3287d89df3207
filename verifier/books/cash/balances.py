"""Checks the native coin by balances, on a node that has no traces. They show only whole blocks."""

from collections.abc import Collection, Sequence

from verifier.books.cash.claim import NO_FEE_ADDRESS, CashClaim, doubt, wrong_fee, wrong_payment, wrong_stake
from verifier.books.cash.transaction import has_sum
from verifier.books.source import Source
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Lookup

NO_EVIDENCE = "the node has neither call traces nor balances for its block"


class _Block:
    """One block's claims."""

    def __init__(self, number: int, claims: Sequence[CashClaim], house: Collection[bytes]) -> None:
        self.number, self.claims = number, claims
        self.stakes = [claim for claim in claims if claim.is_checked and claim.received]
        self.owed: dict[bytes, int] = {}
        self.gain_due = 0
        """The house's."""
        self.payees: dict[bytes, list[CashClaim]] = {}
        for claim in claims:
            self.gain_due += claim.received
            for address, amount in claim.payments:
                if amount and address not in house:
                    self.gain_due -= amount
                    if address:
                        self.owed[address] = self.owed.get(address, 0) + amount
                        if claim.is_checked:
                            self.payees.setdefault(address, []).append(claim)
                    else:
                        doubt([claim], NO_FEE_ADDRESS)
        contracts = [each for claim in claims for each in (claim.contract, claim.pool) if each]
        self.house = {address for each in contracts for address in each.with_links}


def check_by_balances(
    claims: Sequence[CashClaim], source: Source, house: Collection[bytes], unknown_blocks: Collection[int]
) -> None:
    """`claims` are all of their blocks' in the coin. `unknown_blocks` hold a bet whose cash no claim covers."""
    by_block: dict[int, list[CashClaim]] = {}
    for claim in claims:
        by_block.setdefault(claim.log.block_number, []).append(claim)
    blocks = [_Block(number, each, house) for number, each in by_block.items()]
    gains = _gains(source, [(block.number, address) for block in blocks for address in block.payees])
    telling = [
        block
        for block in blocks
        if block.stakes or any((gains[block.number, each] or 0) > block.owed[each] for each in block.payees)
    ]
    gains |= _gains(source, [(block.number, address) for block in telling for address in block.house])
    for block in blocks:
        house_gains = [gains.get((block.number, address)) for address in block.house]
        missing = None if None in house_gains else block.gain_due - sum(filter(None, house_gains))
        is_explained = False
        is_whole = block.number not in unknown_blocks and all(
            not c.pool or c.pool.settings.complete for c in block.claims
        )
        for address, paid in block.payees.items():
            is_more = (gains[block.number, address] or 0) > block.owed[address]
            if is_more and (missing is None or -missing >= min(claim.sent for claim in paid) > 0):
                doubt(paid, "what its player gained in that block may have come from elsewhere")
            is_overpaid = _check_payee(
                block, address, gains[block.number, address], missing if is_whole else None, source
            )
            if is_more and missing and missing > 0 and not is_overpaid:
                doubt(
                    paid, "its player gained more than is due in that block, perhaps from a game that is not followed"
                )
            is_explained |= is_overpaid
        if missing is None:
            doubt(block.stakes, NO_EVIDENCE)
        elif missing > 0 and block.stakes and not is_explained:
            _check_stakes(block, source, may_be_others=block.number in unknown_blocks)


def _gains(source: Source, wanted: Sequence[tuple[int, bytes]]) -> dict[tuple[int, bytes], int | None]:
    readings = sorted({(number, address) for block, address in wanted for number in (max(block - 1, 0), block)})
    balances = dict(zip(readings, source.look_up(Lookup.BALANCE, readings), strict=True))
    gains: dict[tuple[int, bytes], int | None] = {}
    for block, address in wanted:
        before, after = balances[max(block - 1, 0), address], balances[block, address]
        gains[block, address] = int.from_bytes(after) - int.from_bytes(before) if before and after else None
    return gains


def _check_payee(block: _Block, address: bytes, gain: int | None, house_lacks: int | None, source: Source) -> bool:
    """Returns whether they were paid too much."""
    claims, owed = block.payees[address], block.owed[address]
    if gain is None:
        doubt(claims, NO_EVIDENCE)
        return False
    if gain < owed:
        [spending] = source.look_up(Lookup.SPENDING, [(block.number, address)])
        if not spending:
            doubt(claims, "it paid a contract, whose balance does not show what it was sent")
            return False
        value, gas = int.from_bytes(spending[:32]), int.from_bytes(spending[32:])
        gain += value + gas
        if gain < owed <= gain + gas and gain:  # Some chains charge fees that a receipt does not show.
            doubt(claims, "its player's own fees in that block hide what they were sent")
            return False
        if gain > owed and value:
            doubt(claims, "its player also staked in that block, and change hides what they were sent")
        if gain >= owed:
            return False
        if _may_be_wrapped(claims, address, source):
            doubt(claims, "it may have been paid in the coin's wrapped token, which only a trace shows")
            return False
    elif gain == owed or gain - owed != house_lacks:
        return False
    culprit = next((claim for claim in claims if claim.party == address and claim.sent == owed - gain), claims[0])
    if culprit.party == address:
        culprit.moved = max(culprit.sent + gain - owed, 0)
        culprit.blame(wrong_payment(max(gain, 0), owed))
    else:
        name = next(name for name, recipient, _ in culprit.fees if recipient == address)
        culprit.blame(wrong_fee(name, checksummed(address), max(gain, 0), owed))
    doubt([claim for claim in claims if claim is not culprit], "it was paid in a block with one that was wrong")
    return gain > owed


def _may_be_wrapped(claims: Sequence[CashClaim], address: bytes, source: Source) -> bool:
    for claim, transfers in zip(claims, source.transfers([claim.log for claim in claims]), strict=True):
        if transfers is None or has_sum([amount for *_, to, amount in transfers if to == address], claim.sent):
            return True
    return False


def _check_stakes(block: _Block, source: Source, *, may_be_others: bool) -> None:
    """The house gained less than it should have. Only a transaction's own value can show that a stake is the cause."""
    by_transaction: dict[bytes, list[CashClaim]] = {}
    for claim in block.stakes:
        by_transaction.setdefault(claim.log.tx_hash, []).append(claim)
    calls = source.look_up(Lookup.CALL, [(block.number, tx_hash) for tx_hash in by_transaction])
    for claims, call in zip(by_transaction.values(), calls, strict=True):
        staked = sum(claim.received for claim in claims)
        if not call or call[:20] != claims[0].contract.address:
            doubt(claims, "its stake came through another contract, and balances do not show it")
        elif (value := int.from_bytes(call[20:])) < staked:
            claims[0].moved = value
            claims[0].blame(wrong_stake(value, staked))
        elif claims[0].pool and claims[0].pool.settings.complete and not may_be_others:
            doubt(claims, "the casino's balance rose by less in its block than the logs explain")
