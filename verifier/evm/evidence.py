"""The forms in which the chain is asked for evidence, and in which it answers."""

import struct
from collections.abc import Callable, Sequence
from enum import StrEnum

from msgspec import Struct

from verifier.evm.logs import Log

TRANSFER = bytes.fromhex("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef")
"""The topic of `Transfer(address,address,uint256)`."""
Transfer = tuple[bytes, bytes, bytes, int]
"""Token, sender, receiver and amount."""
REFUSED = b"\xff" * 20
"""Stands in a `Transfer` in place of the token, for a payment of the coin that its receiver refused."""
ALWAYS = -2
_TRANSFER = struct.Struct("20s20s20s32s")


def pack_transfers(transfers: Sequence[Transfer]) -> bytes:
    return b"".join(_TRANSFER.pack(*parties, amount.to_bytes(32)) for *parties, amount in transfers)


def is_plain_transfer(log: "Seen | Log") -> bool:
    """Whether it is a token's `Transfer` in the usual form, with both addresses in its topics."""
    return len(log.topics) == 96 and len(log.data) == 32 and log.topics.startswith(TRANSFER)


def transfer_in(log: "Seen | Log") -> Transfer:
    return log.address, log.topics[44:64], log.topics[76:], int.from_bytes(log.data)


def unpack_transfers(packed: bytes) -> list[Transfer]:
    return [(token, sender, to, int.from_bytes(amount)) for token, sender, to, amount in _TRANSFER.iter_unpack(packed)]


class Kind(StrEnum):
    """Every kind of question. Each is described below as "its subject: its answer". The values are stored."""

    CALL = "call"
    """A contract's address and then the call's data: what the getter returns."""
    TODAY = "today"
    """The same at the head, unless one of the question's `changed_by` was logged since its block."""
    CODE = "code"
    """An address: the first byte of its code, or nothing if it has none."""
    BALANCE = "balance"
    """An address: its balance of the coin."""
    SPENDING = "spending"
    """An address: the value and then the fees of its own transactions in the block, or nothing for a contract.

    One more byte follows for a wallet that delegates to code.
    """
    HASH = "hash"
    TIME = "time"
    """HASH and TIME have no subject: they give the block's hash and its time."""
    TRANSACTION = "transaction"
    """A transaction's hash: its sender, receiver, value and input, end to end."""
    VALUE = "value"
    """A transaction's hash: its receiver and its value."""
    RECEIPT = "receipt"
    """A transaction's hash: its logs, as MessagePack."""
    TRANSFERS = "transfers"
    """A transaction's hash: its transfers of tokens, packed. To wrap the coin is to mint, and to unwrap to burn."""
    TRACE = "trace"
    """A transaction's hash: its payments of the coin, packed."""
    CALLS = "calls"
    """A transaction's hash and a contract's address: the `Frame` of each call into it that did not revert."""

    # These are worked out from several replies, by whoever asks.
    SEARCH = "search"
    """A contract's address and a digest of a `Search`: the logs that it found in a run of blocks."""
    EARLIER_LOGS = "earlier logs"
    """A digest of a filter: whole logs from before the first block that is followed."""
    SHARES = "shares"
    """A pool's address and a holder's: the shares that they held."""
    STRETCH = "stretch"
    """As for CALL: what the getter returned on both sides of a run of blocks, and so is taken to return within it."""
    ACCRUALS = "accruals"
    """A contract's address: by how much its accounts changed, in each block of a run. NATIVE: the house's coin."""


class Question(Struct, frozen=True, gc=False):
    """A question for the node, about the end of a block or about a transaction in it."""

    kind: Kind
    subject: bytes
    block_number: int
    since: int | None = None
    """The answer has not changed from this block on. With ALWAYS, a later block's will do too."""
    changed_by: tuple[bytes, ...] = ()
    """The topics of the events that announce a change of the answer."""
    quiet_from: int | None = None
    """Set for a rate that a stretch may answer. It is the last block whose events may have announced a change."""


Ask = Callable[[Question], bytes | None]
"""Answers one question, or returns None if the answer cannot be known."""
Ids = Callable[[], Sequence[bytes]]


class Search(Struct, frozen=True):
    """A search for logs of contracts that are not followed.

    At the address NATIVE it is for the payments of the coin from and to the addresses in `topics[0]`. Each transaction
    that it shows then has one log, whose data are those payments, packed.
    """

    topics: tuple[tuple[bytes, ...], ...]
    """For each topic's place, the values that a log may have there. An empty tuple allows any."""
    scope: bytes = b""
    """Tells apart the searches that are narrowed to ids."""
    is_confirmed: bool = False
    """Whether to ask again until a reply adds nothing, as for followed contracts."""
    ids_from: "Search | None" = None
    """If this search is narrowed to ids, this is the search whose logs' data begin with those ids."""
    has_fallback: bool = False
    """Whether a log that it lacks is looked for in a receipt, so that a short search need not be confirmed."""


class Seen(Struct, array_like=True, gc=False):
    """A log that a search found. It is stored in this form."""

    block_number: int
    log_index: int
    tx_hash: bytes
    address: bytes
    topics: bytes
    data: bytes

    @staticmethod
    def of(log: Log) -> "Seen":
        return Seen(log.block_number, log.log_index, log.tx_hash, log.address, log.topics, log.data)


class Frame(Struct, array_like=True):
    """A call, as it is stored."""

    sender: bytes
    value: bytes
    data: bytes
    logs: list[int]
    """Which of the contract's logs in the transaction it emitted, counted from 0. Some nodes do not say."""


class Found(Struct):
    """What a search gave. It may cover more blocks than were asked for."""

    logs: list[Seen] = []
    searched: dict[bytes, list[range]] = {}
    """The blocks that were searched, by contract."""
    missed: list[range] = []
    """The runs of blocks that were asked for, and that could not be searched for some contract."""

    def covers(self, address: bytes, block_number: int) -> bool:
        return any(block_number in blocks for blocks in self.searched.get(address, ()))
