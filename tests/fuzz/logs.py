"""Any file of logs gives a report or an InputError."""

import io
import json
from contextlib import suppress
from pathlib import Path

import msgspec

from countroom.bets.verify import verify_logs
from countroom.files.deployments import known_deployments
from countroom.files.log_file import fill
from countroom.files.log_spool import LogSpool
from countroom.files.scratch import scratch_database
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
SEEDS.append(
    "block_number,log_index,transaction_hash,address,topic0,topic1,data\n"
    "7,0,{transactionHash},{address},{topics[0]},,{data}\n".format_map(_PLACED).encode()
)


def check(data):
    with suppress(InputError), scratch_database() as database:
        fill(spool := LogSpool("file", database), io.BytesIO(data))
        msgspec.json.encode(vars(verify_logs(spool, _KNOWN, "the presets")))
