"""Where alerts go."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from uuid import uuid4

import msgspec
from standardwebhooks import Webhook

from countroom.config import AlertSettings, Config
from countroom.on_call.incident_text import details
from countroom.on_call.messages import Message, bare_incident, envelope
from countroom.on_call.names import receiver_id, receiver_name
from countroom.on_call.sending import TIMEOUT_SECONDS, Attempts, DeliveryError, request
from countroom.reports.shapes import Json
from verifier.errors import InputError

_PAGERDUTY = "https://events.pagerduty.com/v2/enqueue"
_HARMLESS_IN_CHAT = str.maketrans({"<": "‹", ">": "›", "@": "＠", "[": "(", "]": ")", "`": "'"})
"""Token symbols are written by strangers, and Apprise turns mentions and links in the text back on."""
_PAGERDUTY_ACTIONS = {"acknowledged": "acknowledge", "resolved": "resolve", "retracted": "resolve"}
_ROOM_FOR_MARKUP = 16
"""A service that has no titles gets the title in the body, on a line of its own."""
_APPRISE_TYPES = {"critical": "failure", "warning": "warning", "info": "info"}


class Receiver(ABC):
    def __init__(self, index: int, settings: AlertSettings) -> None:
        self.name, self.id = receiver_name(index, settings), receiver_id(settings)
        self.min_severity = settings.min_severity
        self._settings = settings
        self._attempts = Attempts()

    def send(self, message: Message) -> None:
        """Makes one attempt to send the message, and raises DeliveryError if it fails."""
        self._attempts.make(partial(self._send, message))

    @abstractmethod
    def _send(self, message: Message) -> None: ...


class WebhookReceiver(Receiver):
    """Posts JSON that is signed as the Standard Webhooks specification says."""

    def __init__(self, index: int, settings: AlertSettings) -> None:
        super().__init__(index, settings)
        try:
            self._signer = Webhook(settings.secret or "")
        except ValueError:
            raise InputError(
                f"alerts[{index}].secret is not base64. Make one: echo whsec_$(openssl rand -base64 24)"
            ) from None

    def _send(self, message: Message) -> None:
        body, now = msgspec.json.encode(message.body), datetime.now(UTC)
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message.id, now, body.decode()),
        }
        request("POST", self._settings.url or "", body, headers)


class PagerDutyReceiver(Receiver):
    """Sends events to PagerDuty's Events API v2."""

    def _send(self, message: Message) -> None:
        action, data = _PAGERDUTY_ACTIONS.get(message.event, "trigger"), message.body["data"]
        body: Json = {"routing_key": self._settings.routing_key, "event_action": action, "dedup_key": message.dedup_key}
        if message.is_graver:  # A trigger for an alert that is still open is only appended to it, and pages nobody.
            self._is_taken(body | {"event_action": "resolve"})
        if action == "trigger":
            body["payload"] = {
                "summary": data["summary"][:1024],
                "severity": data["severity"],
                "source": data["contract"] or data["chain"] or "countroom",
                "class": data["kind"],
                "custom_details": data,
            }
            body["links"] = [{"href": data["url"], "text": "Open in countroom"}] if "url" in data else []
        if not self._is_taken(body):
            # The event or the key is at fault. The barest event tells which, and still pages if it was the event.
            body.pop("links", None)
            body.get("payload", {}).pop("custom_details", None)
            if not self._is_taken(body):
                raise DeliveryError("HTTP 400: PagerDuty does not accept its routing_key")

    def _is_taken(self, body: Json) -> bool:
        try:
            request("POST", self._settings.url or _PAGERDUTY, msgspec.json.encode(body))
        except DeliveryError as error:
            if error.status != HTTPStatus.BAD_REQUEST:
                raise
            return False
        return True


class AppriseReceiver(Receiver):
    """Sends text through Apprise, to Slack, Discord, Telegram, mail and the rest."""

    def __init__(self, index: int, settings: AlertSettings) -> None:
        import apprise

        super().__init__(index, settings)
        logging.getLogger("apprise").disabled = True  # Its messages repeat the URL.
        self._apprise = apprise.Apprise()
        if not self._apprise.add(settings.url or ""):
            raise InputError(f"alerts[{index}].url is not one that Apprise knows, such as slack://... or mailto://...")
        for service in self._apprise:
            service.socket_read_timeout = max(service.socket_read_timeout, TIMEOUT_SECONDS)
        self._most_characters = min(service.body_maxlen for service in self._apprise)

    def _send(self, message: Message) -> None:
        event, data = message.event, message.body["data"]
        title = f"countroom: {data['severity']} {data['kind']} incident {event}"
        text = "\n".join(filter(None, [data["summary"], *details(data), data["note"], *data["tx_hashes"][:1]]))
        text, link = text.translate(_HARMLESS_IN_CHAT).replace("://", ": //"), data.get("url")
        body = _cut_to_fit(text, f"\n{link}" if link else "", self._most_characters - len(title) - _ROOM_FOR_MARKUP)
        kind = "success" if event in ("resolved", "retracted") else _APPRISE_TYPES[data["severity"]]
        if not self._apprise.notify(body=body, title=title, notify_type=kind, body_format="text"):
            raise DeliveryError("the service refused the message, or could not be reached")


def _cut_to_fit(text: str, link: str, most: int) -> str:
    """Cuts the text to fit in `most` characters. The link is kept, unless it would take over half of the room."""
    link = link if 2 * len(link) <= most else ""
    room = max(most - len(link), 1)
    return (text if len(text) <= room else text[: room - 1] + "…") + link


def receivers(config: Config) -> list[Receiver]:
    kinds: dict[str, Callable[[int, AlertSettings], Receiver]]
    kinds = {"webhook": WebhookReceiver, "pagerduty": PagerDutyReceiver, "apprise": AppriseReceiver}
    return [kinds[settings.kind](index, settings) for index, settings in enumerate(config.alerts)]


def try_out(receiver: Receiver) -> str | None:
    """Sends a test message, and returns why it failed, if it did."""
    key = f"countroom-test-{uuid4()}"
    incident = bare_incident("test", "info", "A test from countroom. Nothing is wrong.")
    try:
        for event in ("opened", "resolved") if isinstance(receiver, PagerDutyReceiver) else ("opened",):
            receiver.send(Message(f"{key}-{event}", key, envelope(event, incident)))
    except DeliveryError as error:
        return str(error)
    return None
