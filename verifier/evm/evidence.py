"""The forms in which evidence of draws and cash is asked for and given."""

import struct
from collections.abc import Callable, Sequence
from enum import Enum

from msgspec import Struct

from verifier.evm.logs import Log

TRANSFER = bytes.fromhex("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef")
"""The topic of `Transfer(address,address,uint256)`."""
Transfer = tuple[bytes, bytes, bytes, int]
"""Token, sender, receiver and amount."""
REFUSED = b"\xff" * 20
"""In place of a token, for a payment of the coin that its receiver refused."""
Ids = Callable[[], Sequence[bytes]]
_TRANSFER = struct.Struct("20s20s20s32s")


def pack_transfers(transfers: Sequence[Transfer]) -> bytes:
    return b"".join(_TRANSFER.pack(*parties, amount.to_bytes(32)) for *parties, amount in transfers)


def unpack_transfers(packed: bytes) -> list[Transfer]:
    return [(token, sender, to, int.from_bytes(amount)) for token, sender, to, amount in _TRANSFER.iter_unpack(packed)]


class Lookup(Enum):
    """What can be asked about one block, of a transaction or an address. The values are stored."""

    TRACE = b"trace"
    """A transaction's payments of the coin, packed."""
    LOGS = b"receipt"
    """All of a transaction's, as MessagePack."""
    CALL = b"call"
    """A transaction's receiver, and its value."""
    BALANCE = b"balance"
    SPENDING = b"spending"
    """The value and then the fees of an address's own transactions. It is empty for a contract."""


class Search(Struct, frozen=True):
    """For logs of contracts that are not followed."""

    topics: tuple[tuple[bytes, ...], ...]
    """For each place, those that a log may have there. None at all means any."""
    scope: bytes = b""
    """Tells apart the searches that are narrowed to ids."""
    is_confirmed: bool = False
    """Whether to ask again until a reply adds nothing, as for followed contracts."""
    ids_from: "Search | None" = None
    """For one that is narrowed: the search whose logs' data begin with the ids."""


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
