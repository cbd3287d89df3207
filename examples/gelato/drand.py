"""drand's beacons. Neither the file nor the relay is trusted: a signature counts only if it fits the network's key."""

import json
import time
from contextlib import suppress
from hashlib import sha256
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from py_arkworks_bls12381 import GT, G1Point, G2Point

from countroom.rules import unknown

QUICKNET_KEY = (
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451"
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a"
)
QUICKNET_HASH = "52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971"
GENESIS_TIME, PERIOD_SECONDS = 1_692_803_367, 3
ROUNDS = range(1, 2**64)
DOMAIN = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_"
TIMEOUT_SECONDS, PAUSE_SECONDS, MAX_REPLY_BYTES = 3, 30, 4_096


def time_of(round_number: int) -> int:
    return GENESIS_TIME + (round_number - 1) * PERIOD_SECONDS


class Relay:
    """An HTTP relay of quicknet. One that fails is left alone for a while, or every bet would wait for its timeout."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("a drand relay's URL must begin with https:// or http://")
        self._url = f"{url.rstrip('/')}/{QUICKNET_HASH}/public"
        self._paused_until = time.monotonic()

    def signature(self, round_number: int) -> str | None:
        if time.monotonic() < self._paused_until or time.time() < time_of(round_number):
            return None
        try:
            with urlopen(f"{self._url}/{round_number}", timeout=TIMEOUT_SECONDS) as reply:
                return str(json.loads(reply.read(MAX_REPLY_BYTES))["signature"])
        except (OSError, HTTPException, ValueError, LookupError, TypeError, RecursionError) as error:
            lacks_the_round = isinstance(error, HTTPError) and error.code in (
                HTTPStatus.NOT_FOUND,
                HTTPStatus.TOO_EARLY,
            )
            if not lacks_the_round:
                self._paused_until = time.monotonic() + PAUSE_SECONDS
            return None


class Drand:
    """A network with quicknet's scheme and clock. Each line of `file` has a round and its signature, in hexadecimal.

    A round has only one valid signature, so the file and the relay decide whether a beacon is known, and never what it
    is. What the relay gives is added to the file, so that `reverify` and `explain` need no relay.
    """

    def __init__(self, title: str, public_key: str, file: Path, relay_url: str | None = None) -> None:
        self.title = title
        self._key = G2Point.from_compressed_bytes(bytes.fromhex(public_key))
        self._file, self._relay = file, Relay(relay_url) if relay_url else None
        self._in_file = read_signatures(file)
        self._beacons: dict[int, bytes] = {}

    def beacon(self, round_number: int) -> bytes:
        """It is unknown without a valid signature. The reason names no round, since reports count bets by reason."""
        if round_number in self._beacons:
            return self._beacons[round_number]
        in_file = self._in_file.get(round_number, [])
        signature = next((each for each in in_file if self.is_valid(round_number, each)), None)
        fetched = self._relay.signature(round_number) if self._relay and not signature else None
        if fetched and self.is_valid(round_number, fetched):
            signature = fetched
            self._keep(round_number, fetched)
        if signature:
            self._beacons[round_number] = sha256(bytes.fromhex(signature)).digest()
            return self._beacons[round_number]
        if in_file or fetched:
            why = f"the signature that was found for its round does not fit {self.title}'s key"
        else:
            no_relay = "the relay gave none" if self._relay else "no relay is set"
            why = f"{self._file.name} has no signature for its round, and {no_relay}"
        missing: bytes = unknown(why)
        return missing

    def is_valid(self, round_number: int, signature: str) -> bool:
        """Whether e(signature, generator) = e(H(round), key)."""
        try:
            encoded = bytes.fromhex(signature)
            point = G1Point.from_compressed_bytes(encoded)  # It refuses a point outside the subgroup.
        except ValueError:
            return False
        # The beacon is a hash of the bytes, so a second encoding of the right point would give a wrong beacon.
        if point.to_compressed_bytes() != encoded:
            return False
        message = G1Point.hash_to_curve(sha256(round_number.to_bytes(8)).digest(), DOMAIN)
        return GT.pairing_check([point, -message], [G2Point(), self._key])

    def _keep(self, round_number: int, signature: str) -> None:
        """A file that cannot be written only means that the relay is asked again after a restart."""
        with suppress(OSError), self._file.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            end_of_last_line = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(end_of_last_line + f"{round_number} {bytes.fromhex(signature).hex()}\n".encode())


def read_signatures(file: Path) -> dict[int, list[str]]:
    """Unchecked, by round. A line of any other form is passed over, since a crash may have cut one short."""
    signatures: dict[int, list[str]] = {}
    for line in file.read_text("utf-8-sig", errors="replace").splitlines() if file.exists() else ():
        with suppress(ValueError):
            round_number, signature = line.split()
            signatures.setdefault(int(round_number), []).append(signature)
    return signatures
