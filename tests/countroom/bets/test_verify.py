import csv
import json
import subprocess
import sys
from importlib import import_module
from random import Random

import pytest

from countroom.bets import verify as reports
from countroom.files import json_stream
from tests.harness import DATA, run
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import LaserBlast

LOGS = json.loads((DATA / "yolo_logs.json").read_text())
EXPECTED = json.loads((DATA / "yolo_expected.json").read_text())
PLACED, SETTLED = LOGS[0], LOGS[2]
BANK = "0x8fb3110015fbcaa469ee45b64dcd2bdf544b9cfa"
OTHER_HASH = "0x" + "ab" * 32


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def verify(content, *options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "logs.json").write_bytes(text.encode(errors="surrogateescape"))
        return run("verify", "logs.json", *options)

    return verify


def reply(result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


def receipt(log):
    return {"transactionHash": log["transactionHash"], "status": "0x1", "blockNumber": "0x1", "logs": [log]}


def lines(values):
    return "\r\n".join(map(json.dumps, values))


def without(log, *keys):
    return {key: value for key, value in log.items() if key not in keys}


def in_decimal(log, form):
    return log | {key: form(int(log[key], 16)) for key in ("blockNumber", "logIndex", "blockTimestamp")}


def from_explorer(log):
    changes = {"timeStamp": log["blockTimestamp"], "logIndex": log["logIndex"].replace("0x0", "0x")}
    return without(log, "blockHash", "blockTimestamp", "removed") | changes | {"topics": [*log["topics"], None]}


def configure(tmp_path, *chains, kind="yolo.flipper", address=PLACED["address"]):
    tables = [
        f'[chains.{name}]\nchain_id = {number}\nrpc = "${{UNSET}}"\n[[contracts]]\nchain = "{name}"\nkind = "{kind}"\n'
        f'address = "{address}"\nstart_block = 99999999\n[[contracts.rules]]\n{rules}\n'
        for number, (name, rules) in enumerate(chains, 1)
    ]
    (tmp_path / "countroom.toml").write_text("".join(tables))


FORMS = {
    "array": lambda: LOGS,
    "reply": lambda: reply(LOGS),
    "byte order mark": lambda: "\ufeff" + json.dumps(LOGS, indent=2),
    "lines": lambda: lines(LOGS),
    "replies end to end": lambda: "".join(json.dumps(reply(part), indent=1) for part in (LOGS[90:], LOGS[:120])),
    "receipts": lambda: list(map(receipt, LOGS)),
    "lines of receipts": lambda: lines(map(receipt, LOGS)),
    "batch of receipt replies": lambda: [reply(receipt(log)) for log in LOGS],
    "block receipts": lambda: reply(list(map(receipt, LOGS))),
    "one receipt": lambda: receipt(PLACED) | {"logs": LOGS},
    "broadcast": lambda: {"transactions": [], "receipts": list(map(receipt, LOGS))},
    "subscription": lambda: lines([reply("0xc0ffee"), *({"params": {"result": log}} for log in LOGS)]),
    "explorer": lambda: {"status": "1", "message": "OK", "result": list(map(from_explorer, LOGS))},
    "explorer and node": lambda: [*map(from_explorer, LOGS), *LOGS],
    "numbers": lambda: [in_decimal(log, int) for log in LOGS],
    "decimal strings": lambda: [in_decimal(log, str) for log in LOGS],
    "ethers": lambda: [without(log, "logIndex") | {"index": int(log["logIndex"], 16)} for log in LOGS],
    "upper case": lambda: [log | {key: log[key].upper() for key in ("address", "data")} for log in LOGS],
    "shuffled twice over": lambda: Random(1).sample(LOGS * 2, 2 * len(LOGS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_logs_gives_the_same_verdicts(verify, monkeypatch, form):
    monkeypatch.setattr(reports, "BATCH_LOGS", 7)
    result = verify(FORMS[form](), "--json")
    report = json.loads(result.out)
    assert (result.status, report["rounds"]) == (1, EXPECTED["rounds"])
    assert {status: count for status, count in report["bets"].items() if count} == EXPECTED["bets"]
    assert {finding["tx_hash"]: finding["kind"] for finding in report["findings"]} == EXPECTED["findings"]
    assert len({finding["id"] for finding in report["findings"]}) == len(report["findings"]) == 18


def test_csv_has_a_row_for_each_finding(verify):
    rows = csv.DictReader(verify(LOGS, "--csv").out.splitlines())
    assert {row["tx_hash"]: row["kind"] for row in rows} == EXPECTED["findings"]


def test_one_wei_fails_the_check(verify):
    chain = Chain(81457)
    casino = Yolo(chain)
    casino.settle(casino.place(LaserBlast(1, 8)), fault="rounding")
    result = verify(chain.logs())
    assert result.status == 1
    assert result.out.startswith("info  rounding  blast")


def test_ignored_logs_are_counted_by_reason(verify):
    reorged = SETTLED | {"blockHash": OTHER_HASH}
    stranger = PLACED | {"address": "0x" + "11" * 20, "logIndex": 50}
    unknown = PLACED | {"topics": [OTHER_HASH], "logIndex": 51}
    unmined = PLACED | {"blockNumber": None, "logIndex": None}
    result = verify([PLACED, PLACED, reorged, reorged | {"removed": True}, SETTLED, stranger, unknown, unmined])
    assert result.status == 0
    assert result.out.splitlines()[1:] == [
        "Checks:",
        "  draw    1 unchecked",
        "  amounts 1 passed",
        "  cash    1 unchecked",
        "Logs: 8 read, 6 ignored.",
        "  2 removed by a reorg",
        "  1 not yet in a block",
        "  1 repeats of another log",
        "  1 events that are not in the contract's ABI",
        "  1 from contracts that are not followed",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no logs"),
        ({"status": "0", "message": "No records found", "result": []}, "holds no logs"),
        (reply(None), "null result"),
        ([PLACED | {"address": "0x" + "11" * 20}], "Not in the presets: 0x1111"),
        ([PLACED | {"data": "0x"}], "cannot be decoded"),
        (lines([reply(LOGS), {"error": {"message": "too many results"}}]), "line 2, column 1: this reply is an error"),
        ({"status": "0", "message": "NOTOK", "result": "Max rate limit reached"}, "Max rate limit reached"),
        ("[\n  {,}]", "line 2, column 4: this is not valid JSON"),
        (lines([PLACED, SETTLED])[:-9], "ends too early"),
        ("mines,tiles\n", "give --game"),
        (lines([PLACED, without(SETTLED, "logIndex")]), "line 2, column 1: this log has no logIndex"),
        (lines([PLACED, without(SETTLED, "topics")]), 'line 2, column 1: this object has no "topics"'),
        ([PLACED | {"data": "0x123"}], "line 1, column 2: this log's data is not whole bytes"),
        ([PLACED | {"topics": ["0x12"]}], "topic has 1 bytes, not 32"),
        ([PLACED | {"blockNumber": -1}], "blockNumber is '-1'"),
        ([PLACED | {"blockNumber": "0x" + "f" * 9000}], "blockNumber is '0xfff"),
        ('[{"address": "\udcff"}]', "UTF-8"),
        ([1], "no log, receipt or reply"),
        ("[" * 20 + "]" * 20, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        ([PLACED, PLACED | {"data": "0x"}], "two different logs are both number 0 of block 1000"),
        ([PLACED, LOGS[1] | {"blockHash": OTHER_HASH}], "block 1000 has two hashes"),
        ([PLACED, SETTLED, SETTLED | {"blockHash": OTHER_HASH, "blockNumber": 1001}], "is in blocks 1001 and 1002"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_a_file_that_proves_nothing_is_bad_input(verify, content, message):
    result = verify(content)
    assert result.status == 2
    assert message in result.err


def test_a_large_file_gets_its_position_too(verify):
    assert "line 901, column 1: this log has no data" in verify(lines([*LOGS * 3, without(PLACED, "data")])).err


@pytest.mark.parametrize("window", [10, 37, 1_000])
def test_where_the_reader_refills_changes_neither_verdicts_nor_positions(verify, monkeypatch, window):
    def results():
        texts = [json.dumps(reply([*map(receipt, LOGS[:20]), last]), indent=indent) for last, indent in endings]
        return [verify(text, "--json") for text in [*texts, texts[0][:-50], texts[0] + "]"]]

    endings = [(LOGS[20], None), (without(PLACED, "data"), None), (without(PLACED, "data"), 2)]
    at_once = results()
    assert [result.status for result in at_once] == [1, 2, 2, 2, 2]
    monkeypatch.setattr(json_stream, "WINDOW_CHARS", window)
    assert results() == at_once


def test_a_huge_value_that_is_not_known_to_hold_logs_is_refused(verify, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARS", 2**20)
    assert "column 10: this value is over 1 MiB" in verify({"rows": LOGS * 12}).err


@pytest.mark.parametrize("batch_logs", [1, 1_000])
def test_a_second_settlement_is_found_in_a_later_batch_too(verify, monkeypatch, batch_logs):
    monkeypatch.setattr(reports, "BATCH_LOGS", batch_logs)
    chain = Chain(81457)
    casino = Yolo(chain)
    first = casino.play(20)[0]
    again = casino.settle_again(first)
    [finding] = json.loads(verify(chain.logs()[::-1], "--json").out)["findings"]
    assert (finding["kind"], finding["block_number"]) == ("double_settlement", again.block_number)
    assert f"closed in block {first.transaction.block_number}" in finding["message"]


@pytest.fixture
def betswirl_logs():
    chain = Chain(56)
    casino = BetSwirl(chain)
    casino.settle(casino.place(CoinToss(True)), [1])
    casino.settle(casino.place(CoinToss(True)), [1], fault="multiplier")
    return chain.logs()


def test_a_coin_is_named_only_when_its_chain_is_known(verify, betswirl_logs):
    [anywhere] = json.loads(verify(betswirl_logs, "--json").out)["findings"]
    [on_bnb] = json.loads(verify(betswirl_logs, "--json", "--chain", "bnb").out)["findings"]
    assert (anywhere["chain"], on_bnb["chain"]) == (None, "bnb")
    assert "0.1940 native coin was due" in anywhere["message"]
    assert "0.1940 BNB was due" in on_bnb["message"]


def test_fee_splits_without_the_banks_logs_are_said_to_be_unchecked(verify, betswirl_logs):
    assert "no logs of their pool" not in verify(betswirl_logs).out
    assert "for want of their pool's logs: 2." in verify([log for log in betswirl_logs if log["address"] != BANK]).out


def test_the_configurations_rules_apply_whatever_its_start_block(verify, tmp_path):
    chain = Chain(1)
    casino = Yolo(chain)
    casino.settle(casino.place(LaserBlast(1, 8)), [0])
    (tmp_path / "own.csv").write_text("risk,rows,multipliers\nlow,8,6 1 1 1 1 1 1 1 6\n")
    chains = ("published", "from_block = 0"), ("own", 'paytables = "own.csv"')
    configure(tmp_path, *chains, kind="yolo.laserblast", address=chain.logs()[-1]["address"])
    assert "different rules on published and own" in verify(chain.logs()).err
    assert verify(chain.logs(), "--chain", "published").status == 0
    assert "(multiplier 5, not 6)" in verify(chain.logs(), "--chain", "own").out


def test_a_named_configuration_must_exist(verify):
    assert "missing.toml does not exist" in run("--config", "missing.toml", "verify", "logs.json").err


def test_standard_input_is_checked_without_the_database_driver(tmp_path):
    configure(tmp_path, ("own", "from_block = 0"))
    command = [sys.executable, "-X", "importtime", "-m", "countroom", "verify", "-"]
    result = subprocess.run(command, input=lines([PLACED, SETTLED]), capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "1 bet: 1 verified. Findings: none.")
    assert "psycopg" not in result.stderr


@pytest.mark.parametrize("name", ["decoder", "logs", "tables"])
def test_the_fuzz_targets_pass_on_their_seeds(name):
    target = import_module(f"tests.fuzz.{name}")
    for seed in target.SEEDS:
        target.check(seed)


@pytest.mark.parametrize(("log", "status"), [(PLACED, "pending"), (SETTLED, "unverifiable")])
def test_half_a_bet_is_no_finding_and_is_not_called_verified(tmp_path, log, status):
    (tmp_path / "logs.json").write_text(json.dumps([log]))
    result = run("verify", tmp_path / "logs.json")
    assert (result.status, result.out.splitlines()[0]) == (2, f"1 bet: 1 {status}.")
    assert "No bet could be verified" in result.err
