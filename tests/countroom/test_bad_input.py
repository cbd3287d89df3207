"""Each mistake gives one clear message and the right exit status."""

import pytest

from tests.harness import free_port, run
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.server import API_KEY
from tests.scripted.yolo import Yolo

ADDRESS = "0x96648d17c273a932197acf2232653bed7d69ec6f"
KIND = 'kind = "yolo.flipper"'


@pytest.fixture
def node(project):
    chain = Chain(31337, head=100, finality_depth=0)
    Yolo(chain).play(3)
    with Node(chain) as node:
        project.follow(chain, node)
        yield node


def assert_refused(result, status, *words):
    assert (result.status, result.out) == (status, "")
    assert len(result.err.strip().splitlines()) == 1
    assert API_KEY not in result.err
    for word in words:
        assert word in result.err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (KIND, 'kind = "yolo.fliper"', ['contracts[0].kind is "yolo.fliper". Did you mean "yolo.flipper"?']),
        (KIND, "", ["contracts[0].kind is missing"]),
        (KIND, "kind = ", ["not valid TOML", "line"]),
        (KIND, "kind = “yolo.flipper”", ["not valid TOML", "curly quote"]),
        ("start_block", "startblock", ["contracts[0].startblock", 'Did you mean "start_block"?']),
        ("start_block = ", "start_block = -", ["contracts[0].start_block"]),
        ("chain_id = 31337", 'chain_id = "blast"', ["chains.test.chain_id"]),
        ("database_url", "databse_url", ['Did you mean "database_url"?']),
        ('chain = "test"', 'chain = "tset"', ["contracts[0].chain", '"test"']),
        (ADDRESS, ADDRESS[:-1], ["contracts[0].address", "40 hex digits"]),
        (f'"{ADDRESS}"', ADDRESS, ["contracts[0].address", "quotes"]),
        (ADDRESS, "0xa596f7d6587de656d0ef099d2f28fe699060bf97", ["contracts[1].address repeats contracts[0]"]),
        (ADDRESS, "0x" + "12" * 20, ["no contract at 0x1212"]),
        ('"http://', '"ws://', ["chains.test.rpc[0]", "http://"]),
        ('"http://', '"${NOT_SET}', ["chains.test.rpc[0]", "NOT_SET"]),
        ("chain_id = 31337", "chain_id = 81457", ["serves chain 31337, but chains.test expects 81457"]),
        (KIND, f"{KIND}\nrules = [{{ lp_fee = 1 }}]", ["contracts[0].rules[0].lp_fee", '"lp_fee_bps"']),
        (KIND, f"{KIND}\nrules = [{{ lp_fee_bps = 1.5 }}]", ["contracts[0].rules[0].lp_fee_bps"]),
        (KIND, f"{KIND}\nrules = [{{ lp_fee_bps = 9999 }}]", ["more than 10000"]),
        (KIND, f'{KIND}\nabi = "absent.json"', ["contracts[0].abi", "absent.json"]),
        (KIND, 'kind = "erc4626"', ["contracts[0].currency is missing"]),
        ("[chains", '[server]\nlisten = "8600"\n[chains', ["server.listen"]),
        ("[chains", '[[alerts]]\nkind = "pagerduty"\n[chains', ["alerts[0].routing_key is missing"]),
        ("postgresql://", "mysql://", ["database_url"]),
        ("@/test_", "@/absent_", ["does not exist", "database_url"]),
    ],
)
def test_a_wrong_configuration(project, node, old, new, words):
    project.edit("check_transfers = false\n", "")
    project.edit(old, new)
    assert_refused(project.run("sync"), 2, *words)


def test_a_mistake_that_is_put_right_leaves_nothing_behind(project, node):
    project.edit("chain_id = 31337", "chain_id = 1")
    assert project.run("sync").status == 2
    project.edit("chain_id = 1", "chain_id = 31337")
    assert project.json("sync")["bets"]["verified"] == 3


def test_a_configuration_saved_on_windows_reads_the_same(project, node):
    project.config.write_text(project.config.read_text(), "utf-8-sig", newline="\r\n")
    assert project.json("sync")["bets"]["verified"] == 3


def test_no_configuration(tmp_path):
    assert_refused(run("--config", tmp_path / "countroom.toml", "status"), 2, "does not exist", "countroom init")


def test_an_unreachable_node(project, node):
    port = free_port()
    project.edit(node.url, f"http://127.0.0.1:{port}/{API_KEY}")
    assert_refused(project.run("sync"), 3, "chains.test.rpc[0]", "Connection refused")


def test_an_unreachable_database(project, node):
    project.edit(project.database_url, f"postgresql://user:{API_KEY}@127.0.0.1:{free_port()}/name")
    assert_refused(project.run("status"), 3, "database_url")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["findings", "--kind", "multipler"], ['"multiplier"']),
        (["findings", "--player", "alice"], ["not an address"]),
        (["fees", "--by", "week"], ["day, month"]),
        (["fees", "--from", "01/02/2026"], ["2026-03-31"]),
        (["fees", "--from-block", 9, "--to-block", 8], ["before it begins"]),
        (["fees", "--json", "--csv"], ["not both"]),
        (["explain", "0x12"], ["not a transaction hash"]),
        (["sync", "--to-block", 10**9], ["the head"]),
        (["ack", 7], ["no incident 7"]),
    ],
)
def test_a_wrong_option(project, node, arguments, words):
    assert_refused(project.run(*arguments), 2, *words)


def test_a_start_block_beyond_the_head(project, node):
    project.config.write_text(project.config.read_text().replace("start_block = ", "start_block = 99"))
    assert_refused(project.run("sync"), 2, "start_block", "the head")
    assert "Nothing is indexed yet" in project.run("findings").out


def test_the_api_takes_options_as_the_commands_spell_them(project, node):
    project.json("sync")
    daemon = project.start("serve")
    assert daemon.get("/api/v1/fees?to-block=100").json() == [] != daemon.get("/api/v1/fees").json()
