"""The compiled event decoder agrees with eth-abi, on values and on what it refuses.

An input is a count of parameters, a byte for each one's type, a count of topics, and two bytes for each word. Small
numbers, offsets and the edges of each type are thus all within a mutation or two.
"""

from functools import lru_cache

from verifier.evm.decoding import UndecodableError, decoder, general_decoder

_TYPES = (
    "uint256 uint8 uint40 uint128 int256 int8 int128 bool address bytes32 uint256[] uint8[] uint40[] bool[]"
).split()
_INDEXED = 128

SEEDS = [
    bytes([2, 0, 7, 0, 0, 9, 0, 1]),
    bytes([2, 8 + _INDEXED, 11, 1, 0, 5, 1, 1, 0, 2, 0, 7, 0, 8]),
    bytes([3, 10, 13, 5, 0, 1, 3, 1, 5, 4, 7, 0, 1, 0, 9, 0, 0]),
]


@lru_cache(maxsize=4096)
def _decoders(codes):
    inputs = [{"type": _TYPES[code % _INDEXED % len(_TYPES)], "indexed": code >= _INDEXED} for code in codes]
    return decoder(inputs), general_decoder(inputs)


def _word(form, n):
    if form == 255:
        return bytes(n % 32)
    return ([n, 32 * n, 1 << n, (1 << n) - 1, -(1 << n), -(1 << n) - 1][form % 6] % 2**256).to_bytes(32)


def _outcome(decode, log):
    try:
        return list(decode(*log))
    except UndecodableError:
        return None


def check(data):
    count = data[0] % 6 if data else 0
    if len(data) < count + 2:
        return
    codes, topics, rest = data[1 : count + 1], data[count + 1] % 4, data[count + 2 :]
    words = list(map(_word, rest[::2], rest[1::2]))
    log = bytes(32) + b"".join(words[:topics]), b"".join(words[topics:])
    compiled, general = _decoders(codes)
    assert _outcome(compiled, log) == _outcome(general, log)
