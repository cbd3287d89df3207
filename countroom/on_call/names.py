"""A receiver's address is a secret, so the database knows it by a hash, and people by its place in the file."""

from hashlib import sha256

from countroom.config import AlertSettings


def receiver_id(settings: AlertSettings) -> str:
    return sha256(f"{settings.kind} {settings.url} {settings.routing_key}".encode()).hexdigest()[:16]


def receiver_name(index: int, settings: AlertSettings) -> str:
    return f"alerts[{index}] ({settings.kind})"
