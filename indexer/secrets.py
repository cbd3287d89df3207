"""Keeps secrets out of text that others wrote, such as a node's error that repeats the key in its URL."""

import re
from urllib.parse import unquote

_MIN_LENGTH = 6
"""Shorter parts of a URL are words like "v2" and "rpc"."""
_WORDS = re.compile(r"[a-z]{1,12}\d{0,2}([-_]([a-z]{1,12}|\d{1,2}))?")
"""This matches the ordinary words in a path, such as "polygon" and "eth-mainnet"."""
_secrets: set[str] = set()
_names: set[str] = set()


def hide(secret: str) -> None:
    if len(secret) >= _MIN_LENGTH:
        _secrets.add(secret)


def hide_url(url: str) -> None:
    """Hides the host's name, the path, the query and the credentials."""
    credentials, host, rest = _parts(url)
    hide(rest)
    in_path = [part for part in re.split(r"[/?&#:=]", rest) if len(part) >= _MIN_LENGTH]
    # Beside something that looks like a key, a word is the name of a chain or a parameter.
    in_path = [part for part in in_path if not _WORDS.fullmatch(part)] or in_path
    for part in (*credentials.split(":"), host, host.lower(), *in_path):
        hide(part)
        hide(unquote(part))


def without_host(text: str, url: str) -> str:
    """Hides each label of the host's name in a server's reply or a connection's error. Any of them may be the key."""
    labels = [re.escape(label) for label in _parts(url)[1].split(".") if len(label) >= _MIN_LENGTH]
    return re.sub("|".join(labels), "***", text, flags=re.IGNORECASE) if labels else text


def _parts(url: str) -> tuple[str, str, str]:
    """Returns the credentials, the host's name and the rest. An IP address or localhost counts as no name."""
    credentials, host, rest = re.findall(r"^(?:[^/]*//)?(?:([^/]*)@)?([^/?#]*)(.*)", url, re.DOTALL)[0]
    name = re.sub(r":\d*$", "", host)
    return credentials, "" if re.fullmatch(r"localhost|[\d.]+|\[.*\]", name) else name, rest


def note_name(name: str) -> None:
    """Keeps a word visible that the user means to see, such as a chain's name, even if a URL has it too."""
    _names.add(name)


def known() -> list[str]:
    """Returns the secrets, longest first, since one may hold another."""
    return sorted(_secrets - _names, key=len, reverse=True)


def scrub(text: str) -> str:
    for secret in known():
        text = text.replace(secret, "***")
    return text
