"""Any file of logs gives a report or an InputError."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from countroom.files.deployments import known_deployments
from countroom.files.log_file import parse_logs
from countroom.reports.verify import verify_logs
from verifier.errors import InputError

_KNOWN = known_deployments(None, None)
_PLACED, _, _SETTLED = json.loads((Path(__file__).parent.parent / "data" / "yolo_logs.json").read_bytes())[:3]
_SMALL = _PLACED | {"data": "0x", "blockNumber": 7, "logIndex": "0x", "topics": [None]}

SEEDS = [
    json.dumps(document, separators=(",", ":")).encode()
    for document in (
        [_PLACED, _SETTLED],
        {"result": {"logs": [_SMALL, _SMALL | {"removed": True}]}},
        {"status": "0", "message": "NOTOK", "result": "Max rate limit reached"},
        [{"result": None}, {"error": {"code": 1}}],
        {"params": {"result": _SMALL}},
        {"receipts": [{"logs": []}]},
    )
]


def check(data):
    with suppress(InputError):
        msgspec.json.encode(vars(verify_logs(parse_logs("file", data), _KNOWN, "the presets")))
