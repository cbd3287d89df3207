"""Where alerts go. A receiver's address is a secret, so people see only its place in the configuration."""

import logging
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from hashlib import sha256
from uuid import uuid4

import msgspec
import urllib3
from standardwebhooks import Webhook

from countroom.config import AlertSettings, Config
from countroom.reports.shapes import Json, iso_time
from indexer.errors import InputError
from indexer.secrets import scrub
from verifier.verdict import SEVERITIES

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_TIMEOUT_SECONDS = 4
_HARMLESS_IN_CHAT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "(", "]": ")", "`": "'"})
"""Token symbols are written by strangers, and Apprise turns mentions and links in the text back on."""


class Message(msgspec.Struct):
    id: str
    """The same for every attempt."""
    dedup_key: str
    """The same for every message about one incident."""
    body: Json


def envelope(event: str, incident: Json, note: str | None = None) -> Json:
    return {"type": f"incident.{event}", "timestamp": iso_time(datetime.now(UTC)), "data": incident | {"note": note}}


def bare_incident(kind: str, severity: str, summary: str) -> Json:
    """For an incident that is not in the database."""
    return {
        "id": 0,
        "kind": kind,
        "severity": severity,
        "chain": None,
        "contract": None,
        "count": 1,
        "tx_hashes": [],
        "summary": summary,
    }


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


def request(method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> int:
    """Returns the status. Redirects are not followed, and the reply's body is not read."""
    try:
        auth = urllib3.util.parse_url(url).auth
        common = urllib3.make_headers(user_agent="countroom", basic_auth=auth) | {"content-type": "application/json"}
        with urllib3.PoolManager(timeout=_TIMEOUT_SECONDS, retries=False) as pool:
            response = pool.request(
                method, url, body=body, headers=common | (headers or {}), redirect=False, preload_content=False
            )
            response.close()
    except (urllib3.exceptions.HTTPError, OSError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else type(error).__name__
        raise DeliveryError(f"no answer ({cause})") from None
    return response.status


class WebhookReceiver(Receiver):
    """Standard Webhooks."""

    def send(self, message: Message) -> None:
        body, now = msgspec.json.encode(message.body), datetime.now(UTC)
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self._settings.secret or "").sign(message.id, now, body.decode()),
        }
        if not 200 <= (status := request("POST", self._settings.url or "", body, headers)) < 300:
            raise DeliveryError(f"HTTP {status}")


class PagerDutyReceiver(Receiver):
    """Events API v2."""

    def send(self, message: Message) -> None:
        event, data = message.body["type"].removeprefix("incident."), message.body["data"]
        action = {"acknowledged": "acknowledge", "resolved": "resolve", "retracted": "resolve"}.get(event, "trigger")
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
        if not 200 <= (status := request("POST", self._settings.url or _PAGERDUTY, msgspec.json.encode(body))) < 300:
            raise DeliveryError(f"HTTP {status}", is_final=status == 400)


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
        event, data = message.body["type"].removeprefix("incident."), message.body["data"]
        title = f"countroom: {data['severity']} {data['kind']} incident {event}"
        text = "\n".join(filter(None, [data["summary"], data["note"], *data["tx_hashes"][:1]]))
        body = "\n".join(filter(None, [text.translate(_HARMLESS_IN_CHAT).replace("://", ": //"), data.get("url")]))
        kind = (
            "success"
            if event in ("resolved", "retracted")
            else "failure"
            if data["severity"] == "critical"
            else "warning"
        )
        if not self._apprise.notify(body=body, title=title, notify_type=kind, body_format="text"):
            raise DeliveryError("the service refused the message, or could not be reached")


def receivers(config: Config) -> list[Receiver]:
    kinds = {"webhook": WebhookReceiver, "pagerduty": PagerDutyReceiver, "apprise": AppriseReceiver}
    return [kinds[settings.kind](index, settings) for index, settings in enumerate(config.alerts)]  # type: ignore[abstract]


def try_out(receiver: Receiver) -> str | None:
    """Returns why it failed, if it did."""
    key, incident = (
        f"countroom-test-{uuid4()}",
        bare_incident("test", "info", "A test from countroom. Nothing is wrong."),
    )
    try:
        for event in ("opened", "resolved") if isinstance(receiver, PagerDutyReceiver) else ("opened",):
            receiver.send(Message(f"{key}-{event}", key, envelope(event, incident)))
    except DeliveryError as error:
        return str(error)
    return None
