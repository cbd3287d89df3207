"""Logs as Foundry, ethereum-etl, cryo and spreadsheets save them."""

import io
import json
from random import Random

import pytest
from eth_utils import keccak

from tests.countroom.bets.test_verify import LOGS, PLACED, SETTLED, lines, receipt, without
from tests.exports import cryo, ethereum_etl, write_csv
from tests.harness import run
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain

ZERO_HASH = "0x" + "00" * 32


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def verify(content):
        (tmp_path / "logs").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("verify", "logs", "--json")

    return verify


@pytest.fixture(scope="module")
def logs():
    """BetSwirl's have several topics, and several to a block."""
    chain = Chain(56)
    BetSwirl(chain).play(30, fault_rate=0.2)
    return chain.logs()


def table(rows, **options):
    write_csv(file := io.StringIO(), rows, **options)
    return file.getvalue()


def broadcast(logs, is_zero):
    logs = [log | {"blockHash": ZERO_HASH} if is_zero(number) else log for number, log in enumerate(logs)]
    return json.dumps({"transactions": [], "receipts": list(map(receipt, logs)), "timestamp": 1, "chain": 56}, indent=2)


def streamed(log):
    return {"type": "log", **ethereum_etl(log), "block_timestamp": int(log["blockTimestamp"], 16), "item_id": "log"}


def renamed(row, rename):
    return {rename(key): value for key, value in row.items()}


def verdict(result):
    """A finding's id is made from its block's hash, and its time is the block's. An export may have neither."""
    assert result.status == 1, result.err
    report = json.loads(result.out)
    assert len({finding["id"] for finding in report["findings"]}) == len(report["findings"])
    return report | {"findings": [without(finding, "id", "block_time", "time") for finding in report["findings"]]}


FORMS = {
    "broadcast with zero hashes": lambda logs: broadcast(logs, lambda _: True),
    "broadcast with some zero hashes": lambda logs: broadcast(logs, lambda number: number % 2),
    "ethereum-etl CSV": lambda logs: table(map(ethereum_etl, logs)),
    "ethereum-etl CSV from several workers": lambda logs: table(map(ethereum_etl, Random(1).sample(logs, len(logs)))),
    "ethereum-etl JSON lines": lambda logs: lines(map(ethereum_etl, logs)),
    "ethereum-etl stream": lambda logs: lines(map(streamed, logs)),
    "cryo CSV": lambda logs: table(map(cryo, logs), lineterminator="\n"),
    "cryo CSV files end to end": lambda logs: table(map(cryo, logs[50:])) + table(map(cryo, logs[:50])),
    "cryo JSON": lambda logs: json.dumps(list(map(cryo, logs))),
    "cryo JSON lines": lambda logs: lines(map(cryo, logs)),
    "older cryo": lambda logs: table(
        renamed(cryo(log), lambda key: key.replace("address", "contract_address")) for log in logs
    ),
    "stray spaces": lambda logs: lines(cryo(log) | {"address": f" {log['address']} "} for log in logs),
    "pandas JSON": lambda logs: lines(map(cryo, logs)).replace("null", "NaN"),
    "pandas CSV": lambda logs: table(({"index": 0} | ethereum_etl(log) for log in logs), join=repr),
    "a node's own names": lambda logs: table(logs, join=json.dumps),
    "no prefixes": lambda logs: table(map(cryo, logs)).replace("0x", ""),
    "Postgres": lambda logs: table(map(cryo, logs)).replace("0x", "\\x").replace(",,", ",NULL,"),
    "dates": lambda logs: table(ethereum_etl(log) | {"block_timestamp": "2024-02-29 12:00:00 UTC"} for log in logs),
    "spreadsheet": lambda logs: (
        "\ufeffLogs of May\r\n\r\n"
        + table((renamed(ethereum_etl(log), lambda key: key.replace("_", " ").title()) for log in logs), delimiter=";")
        + ";;;\r\n"
    ),
    "whole numbers with decimals": lambda logs: table(
        cryo(log) | {"log_index": f"{int(log['logIndex'], 16)}.0"} for log in logs
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_gets_the_verdict_of_the_nodes_own_logs(verify, logs, form):
    assert verdict(verify(FORMS[form](logs))) == verdict(verify(json.dumps(logs)))
    assert verdict(verify(FORMS[form](LOGS))) == verdict(verify(json.dumps(LOGS)))


def test_a_stream_may_hold_other_items_than_logs(verify):
    result = verify(lines([{"type": "block", "number": 1, "item_id": "block"}, streamed(PLACED), streamed(SETTLED)]))
    assert json.loads(result.out)["notes"] == ["Exported items that are not logs, such as blocks: 1."]


def test_a_log_with_no_topics_or_with_much_data_is_read(verify):
    odd = PLACED | {"topics": [], "logIndex": "0x9", "data": "0x" + "00" * 300_000}
    for export in (cryo, ethereum_etl):
        for write in (table, lines):
            report = json.loads(verify(write(map(export, [PLACED, odd, SETTLED]))).out)
            assert (report["bets"]["verified"], sum(report["ignored"].values())) == (1, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"block_number": "1.2E+18"}, "blockNumber is '1.2E+18', so its last digits may be lost"),
        ({"block_number": "1.00E+03"}, "blockNumber is '1.00E+03', so its last digits may be lost"),
        ({"block_number": "1,000"}, "blockNumber is '1,000', which is ambiguous. Write 1 or 1000"),
        ({"block_number": "2.5"}, "blockNumber is '2.5', not a whole number"),
        ({"data": "1.2E+18"}, "data is '1.2E+18': its hexadecimal was turned into a number"),
        ({"data": "1000"}, "data is '1000': its hexadecimal was turned into a number"),
        ({"address": "8,58E+47"}, "address is '8,58E+47': its hexadecimal was turned into a number"),
        ({"topic1": "1,2E+18"}, "topic is '1,2E+18': its hexadecimal was turned into a number"),
        ({"data": "0x".ljust(32_767, "0")}, "data was cut to the size of a spreadsheet's cell"),
        ({"data": ""}, "has no data"),
        ({"log_index": ""}, "has no logIndex"),
        ({"topic2": ZERO_HASH}, "has no topic"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_damaged_cell_is_an_error_that_names_its_line_and_cause(verify, damage, message):
    result = verify(table([cryo(PLACED), cryo(SETTLED) | damage]))
    assert result.status == 2
    assert "logs, line 3: this log" in result.err
    assert message in result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([without(cryo(PLACED), "log_index")]), "line 1: the table has no column named logIndex"),
        (table(map(ethereum_etl, [PLACED, SETTLED]))[:-133], "line 3: this log has no topics"),
        (table(map(cryo, [PLACED, SETTLED]))[:-144], "line 3: the row ends early"),
        (lines([cryo(PLACED)]).replace(": 1000,", ": 1.2e18,"), "last digits may be lost"),
        (lines([cryo(PLACED) | {"block_number": None}]), "line 1, column 1: this log has no blockNumber"),
        ("Warning: a nightly build\n" + lines([PLACED]), "has text before its JSON, which begins on line 2"),
        (b"PAR1\x15\x04\xff", "is a Parquet file"),
        (table([cryo(PLACED)]).encode("utf-16"), "is not UTF-8 text"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_export_that_cannot_be_read_says_why(verify, content, message):
    result = verify(content)
    assert result.status == 2
    assert message in result.err


RULE = """
from countroom.rules import Bet, Game, Settlement, block_hash, on

class ByHash(Game):
    abi = ["event Flipped(bool won)"]
    randomness = block_hash

    @on("Flipped")
    def flip(self, won):
        yield Bet(1, self.log.address, self.log.address, 10)
        yield Settlement(1, won, 20 * won)

    def draw(self, bet, words):
        return words[0] >= 2**255

    def payout(self, bet, won):
        return 20 * won
"""


@pytest.mark.parametrize(("block_hash", "found"), [("0x" + "01" * 32, ["draw"]), (ZERO_HASH, []), (None, [])])
def test_no_draw_is_made_from_a_block_hash_that_the_file_lacks(verify, tmp_path, block_hash, found):
    (tmp_path / "rules.py").write_text(RULE)
    (tmp_path / "countroom.toml").write_text(
        '[chains.own]\nchain_id = 1\nrpc = "${UNSET}"\n[[contracts]]\nchain = "own"\nkind = "rules.py:ByHash"\n'
        f'address = "{PLACED["address"]}"\nstart_block = 0\n'
    )
    win = {"topics": ["0x" + keccak(b"Flipped(bool)").hex()], "data": f"0x{1:064x}", "blockHash": block_hash}
    result = verify(json.dumps([PLACED | win]))
    assert [finding["kind"] for finding in json.loads(result.out)["findings"]] == found
