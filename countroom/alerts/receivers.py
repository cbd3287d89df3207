"""Where alerts go. A receiver's address is a secret, so people see only its place in the configuration."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import unquote
from uuid import uuid4

import msgspec
import urllib3
from standardwebhooks import Webhook

from countroom.alerts.messages import Message, bare_incident, envelope
from countroom.config import AlertSettings, Config
from countroom.reports.incident_text import details
from countroom.reports.shapes import Json
from indexer.secrets import scrub
from verifier.books.verdict import SEVERITIES
from verifier.errors import InputError

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_TIMEOUT_SECONDS = 4
_HARMLESS_IN_CHAT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "(", "]": ")", "`": "'"})
"""Token symbols are written by strangers, and Apprise turns mentions and links in the text back on."""
_PAGERDUTY_ACTIONS = {"acknowledged": "acknowledge", "resolved": "resolve", "retracted": "resolve"}
_APPRISE_TYPES = {"critical": "failure", "warning": "warning", "info": "info"}


class DeliveryError(Exception):
    def __init__(self, reason: str, *, is_final: bool = False) -> None:
        super().__init__(scrub(reason))
        self.is_final = is_final


class Receiver(ABC):
    def __init__(self, index: int, settings: AlertSettings) -> None:
        self.name = f"alerts[{index}] ({settings.kind})"
        self.id = sha256(f"{settings.kind} {settings.url} {settings.routing_key}".encode()).hexdigest()[:16]
        self.severities = list(SEVERITIES[SEVERITIES.index(settings.min_severity) :])
        self._settings = settings

    @abstractmethod
    def send(self, message: Message) -> None:
        """Raises DeliveryError."""


def request(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None, *, final_status: int = 0
) -> None:
    """Raises DeliveryError unless the status is 2xx. Redirects are not followed, and the reply's body is not read."""
    try:
        auth = urllib3.util.parse_url(url).auth
        common = urllib3.make_headers(user_agent="countroom", basic_auth=auth and unquote(auth))
        common["content-type"] = "application/json"
        with urllib3.PoolManager(timeout=_TIMEOUT_SECONDS, retries=False) as pool:
            response = pool.request(
                method, url, body=body, headers=common | (headers or {}), redirect=False, preload_content=False
            )
            response.close()
    except (urllib3.exceptions.HTTPError, OSError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else type(error).__name__
        raise DeliveryError(f"no answer ({cause})") from None
    if not 200 <= response.status < 300:
        raise DeliveryError(f"HTTP {response.status}", is_final=response.status == final_status)


class WebhookReceiver(Receiver):
    """Standard Webhooks."""

    def __init__(self, index: int, settings: AlertSettings) -> None:
        super().__init__(index, settings)
        try:
            self._signer = Webhook(settings.secret or "")
        except ValueError:
            raise InputError(
                f"alerts[{index}].secret is not base64. Make one: echo whsec_$(openssl rand -base64 24)"
            ) from None

    def send(self, message: Message) -> None:
        body, now = msgspec.json.encode(message.body), datetime.now(UTC)
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message.id, now, body.decode()),
        }
        request("POST", self._settings.url or "", body, headers)


class PagerDutyReceiver(Receiver):
    """Events API v2."""

    def send(self, message: Message) -> None:
        action, data = _PAGERDUTY_ACTIONS.get(message.event, "trigger"), message.body["data"]
        body: Json = {"routing_key": self._settings.routing_key, "event_action": action, "dedup_key": message.dedup_key}
        if action == "trigger":
            body["payload"] = {
                "summary": data["summary"][:1024],
                "severity": data["severity"],
                "source": data["contract"] or data["chain"] or "countroom",
                "class": data["kind"],
                "custom_details": data,
            }
            body["links"] = [{"href": data["url"], "text": "Open in countroom"}] if "url" in data else []
        request("POST", self._settings.url or _PAGERDUTY, msgspec.json.encode(body), final_status=400)


class AppriseReceiver(Receiver):
    """Slack, Discord, Telegram, mail and the rest."""

    def __init__(self, index: int, settings: AlertSettings) -> None:
        import apprise

        super().__init__(index, settings)
        logging.getLogger("apprise").disabled = True  # Its messages repeat the URL.
        self._apprise = apprise.Apprise()
        if not self._apprise.add(settings.url or ""):
            raise InputError(f"alerts[{index}].url is not one that Apprise knows, such as slack://... or mailto://...")

    def send(self, message: Message) -> None:
        event, data = message.event, message.body["data"]
        title = f"countroom: {data['severity']} {data['kind']} incident {event}"
        text = "\n".join(filter(None, [data["summary"], *details(data), data["note"], *data["tx_hashes"][:1]]))
        body = "\n".join(filter(None, [text.translate(_HARMLESS_IN_CHAT).replace("://", ": //"), data.get("url")]))
        kind = "success" if event in ("resolved", "retracted") else _APPRISE_TYPES[data["severity"]]
        if not self._apprise.notify(body=body, title=title, notify_type=kind, body_format="text"):
            raise DeliveryError("the service refused the message, or could not be reached")


def receivers(config: Config) -> list[Receiver]:
    kinds: dict[str, Callable[[int, AlertSettings], Receiver]]
    kinds = {"webhook": WebhookReceiver, "pagerduty": PagerDutyReceiver, "apprise": AppriseReceiver}
    return [kinds[settings.kind](index, settings) for index, settings in enumerate(config.alerts)]


def try_out(receiver: Receiver) -> str | None:
    """Returns why it failed, if it did."""
    key = f"countroom-test-{uuid4()}"
    incident = bare_incident("test", "info", "A test from countroom. Nothing is wrong.")
    try:
        for event in ("opened", "resolved") if isinstance(receiver, PagerDutyReceiver) else ("opened",):
            receiver.send(Message(f"{key}-{event}", key, envelope(event, incident)))
    except DeliveryError as error:
        return str(error)
    return None
