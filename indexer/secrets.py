"""Keeps secrets out of text that others wrote, such as a node's error that repeats the key in its URL."""

import re
from urllib.parse import unquote

_MIN_LENGTH = 6
"""Shorter parts of a URL are words like "v2" and "rpc"."""
_secrets: set[str] = set()


def hide(secret: str) -> None:
    if len(secret) >= _MIN_LENGTH:
        _secrets.add(secret)


def hide_url(url: str) -> None:
    """Hides everything but the scheme and host."""
    credentials, rest = re.findall(r"^(?:[^/]*//)?(?:([^/]*)@)?[^/?#]*(.*)", url, re.DOTALL)[0]
    hide(rest)
    for part in re.split(r"[/?&#:=]", f"{credentials}/{rest}"):
        hide(part)
        hide(unquote(part))


def scrub(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
