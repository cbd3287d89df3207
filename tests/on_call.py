"""Stand-ins for those whom the daemon pages, and a casino that gives it cause."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from tests.harness import wait_for
from tests.scripted.chain import Chain
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
ROUTING_KEY = "R0UT1NGK3Y0123456789abcdef012345"
URL_KEY = "T0K3N-in-the-path"
HANG = None
DRIBBLE = 0
"""A status: the reply's headers come a byte at a time, without end."""


@dataclass
class Attempt:
    headers: dict
    text: str
    status: int | None
    at: float = field(default_factory=time.monotonic)

    @property
    def body(self):
        return json.loads(self.text)


class Inbox(ThreadingHTTPServer):
    """Any number of receivers, told apart by name. Each answers with its `statuses` in turn, and repeats the last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.attempts = defaultdict(list)
        self.statuses = defaultdict(lambda: [200])
        self.reply_headers = defaultdict(dict)
        self.delays = defaultdict(int)
        self.closing = Event()
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def url(self, name, scheme="http"):
        return f"{scheme}://127.0.0.1:{self.server_port}/{URL_KEY}/{name}"

    def webhook(self, name="hook", more=""):
        return f'[[alerts]]\nkind = "webhook"\nurl = "{self.url(name)}"\nsecret = "{SECRET}"\n{more}\n'

    def pagerduty(self, name="pd"):
        return f'[[alerts]]\nkind = "pagerduty"\nurl = "{self.url(name)}"\nrouting_key = "{ROUTING_KEY}"\n'

    def apprise(self, name="chat"):
        return f'[[alerts]]\nkind = "apprise"\nurl = "{self.url(name, "json")}"\n'

    def taken(self, name="hook"):
        return [attempt.body for attempt in self.attempts[name] if attempt.status == 200]

    def events(self, kind, name="hook"):
        return [body["type"].removeprefix("incident.") for body in self.taken(name) if body["data"]["kind"] == kind]

    def wait(self, kind, event="opened", name="hook", nth=1):
        """Returns the `data` of a webhook."""

        def matching():
            wanted = kind, f"incident.{event}"
            return [body["data"] for body in self.taken(name) if (body["data"]["kind"], body["type"]) == wanted]

        return wait_for(lambda: matching()[nth - 1 :])[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        name, text = self.path.rpartition("/")[2], self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        statuses = self.server.statuses[name]
        status = statuses.pop(0) if len(statuses) > 1 else statuses[0]
        self.server.attempts[name].append(Attempt(dict(self.headers), text, status))
        if status is HANG:
            self.server.closing.wait()
            return
        with suppress(OSError):
            if status == DRIBBLE:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not self.server.closing.wait(0.05):
                    self.wfile.write(b"z")
                return
            self.server.closing.wait(self.server.delays[name])
            self.send_response(status)
            for header in self.server.reply_headers[name].items():
                self.send_header(*header)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


class Table(Yolo):
    """Flipper alone, on a chain whose blocks bear the present time, unless it is given an age."""

    def __init__(self, chain_id=31337, *, finality_depth=0, age_seconds=0, **options):
        start = int(time.time()) - age_seconds
        chain = Chain(chain_id, finality_depth=finality_depth, block_seconds=0, genesis_time=start)
        super().__init__(chain, games=[Flipper], **options)
        chain.blocks.live = not age_seconds

    def win(self, fault=None, **terms):
        """A stake of 0.1 ETH, whose payout should be 0.196."""
        return self.settle(self.place(Flipper(), **terms), [True], fault)

    @contextmanager
    def ticking(self):
        stop = Event()

        def run():
            while not stop.wait(0.1):
                self.chain.mine()

        Thread(target=run, daemon=True).start()
        try:
            yield self
        finally:
            stop.set()
