"""Who may see what. A discrepancy points at an exploitable bug, so nothing that shows one is open by default."""

import fcntl
import os
import secrets
from enum import IntEnum
from hmac import compare_digest
from pathlib import Path

from countroom.config import Config
from indexer.secrets import hide
from verifier.errors import InputError

TOKEN_FILE = "ops_token"


class Role(IntEnum):
    ANYONE = 0
    READER = 1
    OPERATOR = 2


class Access:
    def __init__(self, config: Config) -> None:
        self.ops_token = config.server.ops_token or _kept_token(config.data_dir / TOKEN_FILE)
        self.read_token = config.server.read_token
        self.public_role = Role.READER if config.server.public_reports else Role.ANYONE
        if self.ops_token == self.read_token:
            raise InputError(
                "server.read_token is the same as server.ops_token, so LPs could see findings. Change one."
            )
        hide(self.ops_token)

    def role_of(self, token: str) -> Role:
        """Returns the token's role, which is ANYONE for a token that is not ours."""
        for role, ours in ((Role.OPERATOR, self.ops_token), (Role.READER, self.read_token)):
            if ours and compare_digest(token.encode(errors="replace"), ours.encode()):
                return role
        return Role.ANYONE


def _kept_token(path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "r+", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # Two daemons that start together must agree.
            if not (token := file.read().strip()):
                token = secrets.token_urlsafe(32)
                os.fchmod(file.fileno(), 0o600)
                file.write(f"{token}\n")
        return token
    except OSError as error:
        raise InputError(f"Cannot keep the ops token in {path}: {error.strerror}. Set server.ops_token.") from None
