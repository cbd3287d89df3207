"""Providers' ways of saying no, of taking a key, and of being reached."""

import pytest

from countroom import toml
from indexer import secrets
from indexer.node.refusals import Cause, classify
from indexer.sync import read_ahead
from tests.indexing import assert_as_played, client_of, following, spans_of
from tests.scripted import faults
from tests.scripted.faults import always, capped, only, times
from tests.scripted.node import Node
from tests.scripted.server import API_KEY, Reply, refusal
from tests.scripted.yolo import Yolo
from verifier.errors import ServiceError

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def one_process(monkeypatch):
    monkeypatch.setattr(read_ahead, "WORTH_IT_FROM_BLOCKS", 10**9)


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (200, "query returned more than 10000 results. Try with this block range [0x1, 0x9].", Cause.TOO_MANY_LOGS),
        (200, "query returns too many logs, narrow your filter: 20000", Cause.TOO_MANY_LOGS),
        (200, "project ID request rate exceeded", Cause.RATE_LIMIT),
        (400, "rate limit reached for this block range", Cause.RATE_LIMIT),
        (200, "You've exceeded the RPS limit available on the current plan.", Cause.RATE_LIMIT),
        (402, "", Cause.RATE_LIMIT),
        (200, "Block range limit exceeded. See more details at https://docs.example/limits", Cause.TOO_MANY_BLOCKS),
        (403, "Archive, Debug and Trace requests are not available on your current plan.", Cause.NO_HISTORY),
        (200, "old data not available due to pruning", Cause.NO_HISTORY),
        (200, "required historical state unavailable (reexec=128)", Cause.NO_HISTORY),
        (200, "block range extends beyond current head block", Cause.UNKNOWN_BLOCK),
        (200, "cannot query unfinalized data", Cause.UNKNOWN_BLOCK),
        (200, "requested to block 900 after last accepted block 899", Cause.UNKNOWN_BLOCK),
        (200, "requested epoch was a null round (3847253)", Cause.NO_BLOCK),
        (200, "invalid block range params", Cause.OTHER),
    ],
)
def test_refusals_are_told_apart_by_their_words(status, message, cause):
    assert classify(status, message).cause is cause


@pytest.mark.parametrize(
    ("message", "span"),
    [
        ("eth_getLogs is limited to 10k blocks", 10_000),
        ("query exceeds max block range 2K", 2_000),
        ("requested too many blocks from 0 to 90000, maximum is set to 2048", 2_048),
        ("range 1000000 exceeds limit of 10000", 10_000),
        ("range 9009594 is bigger than range limit 2000", 2_000),
        ("query block range exceeds server limit, narrow your filter: 1000", 1_000),
    ],
)
def test_the_limit_that_a_refusal_names_is_read(message, span):
    assert classify(200, message).suggested_span() == span


@pytest.mark.parametrize(
    "revert",
    [
        refusal(3, "execution reverted: out of range"),
        refusal(3, "no credits"),
        refusal(-32015, "VM execution error.", data="revert: rate limit"),
        refusal(-32603, "Error: Transaction reverted with reason string 'pruned'"),
    ],
)
def test_a_contracts_revert_text_is_not_taken_for_the_nodes(revert, chain, sync):
    Yolo(chain, currencies=[chain.deploy_token("ODD")]).play(3)
    with Node(chain, only("eth_call", always(revert))) as node:
        sync(node)
    assert node.calls["eth_call"] == 4  # Its decimals and its symbol, at its first bet and at the end.


UNKNOWN_WORDS = {
    "an error": refusal(-32005, "limit exceeded"),
    "not supported": refusal(-32602, "this query is not supported on your tier", 400),
    "HTTP 403": Reply(status=403, body=b"Forbidden"),
    "HTTP 500": Reply(status=500, body=b""),
    "a closed connection": Reply(drop_after_bytes=0),
}


@pytest.mark.parametrize("words", UNKNOWN_WORDS)
def test_a_cap_in_unknown_words_is_found_and_seldom_hit_again(words, chain, yolo, sync, one_process):
    chain.mine(10_000)
    with Node(chain, capped(100, UNKNOWN_WORDS[words])) as node:
        spans = spans_of(node)
        sync(node)
    assert 0 < sum(span > 100 for span in spans) < 70
    assert len(spans) < 2 * 2 * 102 + 70


def test_an_outage_leaves_no_cap_behind(chain, yolo, sync, one_process):
    chain.mine(1_000_000)
    with Node(chain, times(18, only("eth_getLogs", faults.bad_gateway))) as node:
        spans = spans_of(node)
        sync(node)
    assert max(spans) > 50_000


def test_a_node_that_serves_no_logs_is_named_as_such_and_a_spare_takes_over(project, chain, yolo, sync):
    with Node(chain, only("eth_getLogs", always(refusal(-32005, "limit exceeded")))) as node, Node(chain) as spare:
        result = project.follow(chain, node).run("sync")
        assert result.status == 3 and "serves no logs" in result.err
        sync(node, spare)


def test_a_spent_allowance_is_named_and_a_spare_takes_over(project, chain, yolo, sync):
    with Node(chain, always(Reply(status=402, body=b"Payment Required"))) as node, Node(chain) as spare:
        result = project.follow(chain, node).run("sync")
        assert result.status == 3 and "allowance is spent" in result.err
        before = node.http_requests
        sync(node, spare)
    assert node.http_requests - before <= 2


@pytest.mark.parametrize(
    "words",
    ["invalid argument 0: unknown field blockHash", "fromBlock and toBlock: a range is required", "unknown block"],
)
def test_a_refused_block_hash_filter_gives_way_to_numbers(words, project, chain, yolo):
    chain.finality_depth, refused = 64, []

    def refuse(call, _reply):
        if call.method == "eth_getLogs" and "blockHash" in call.params[0]:
            refused.append(call)
            return refusal(-32602, words)
        return None

    with Node(chain, refuse) as node, following(project.follow(chain, node)) as follower:
        for _ in range(8):
            follower.converge()
            with chain.block():
                yolo.play(1)
        follower.converge()
    assert len(refused) == 3
    assert_as_played(project.database_url, chain)


@pytest.mark.parametrize(
    "answer",
    [refusal(12, "requested epoch was a null round"), Reply(), None],
    ids=["an error", "null", "the one before"],
)
def test_heights_with_no_block_are_passed_over(answer, project, chain, yolo, sync):
    quiet = chain.head
    chain.mine(30)
    yolo.play(3)
    with Node(chain) as node:
        node.hooks.append(faults.empty_heights(node, set(range(quiet + 5, quiet + 12)), answer))
        assert (
            project.follow(chain, node).json("sync", "--to-block", quiet + 8)["chains"][0]["indexed_block"] == quiet + 8
        )
        sync(node)
    assert project.json("incidents", "--state", "retracted") == []


def test_a_block_that_a_node_only_lacks_is_no_empty_height(chain):
    def lack(call, _reply):
        return Reply() if call.params[:1] == [hex(50)] else None

    with Node(chain, lack) as node, client_of(node) as rpc, pytest.raises(ServiceError, match="not have block 50"):
        rpc.head()
        rpc.header(50)


# Requests in flight


def test_more_requests_go_at_once_while_a_distant_node_takes_them(chain, yolo, sync, one_process):
    chain.mine(30_000)
    with Node(chain, latency_seconds=0.05, max_blocks=100) as node:
        sync(node)
    assert node.most_in_flight > 16


def test_fewer_go_at_once_when_the_node_says_so(chain, yolo, sync, one_process):
    chain.mine(20_000)
    refused = []

    def at_most_six(call, reply):
        if node.in_flight <= 6:
            return None
        refused.append(call)
        return refusal(429, "Too many requests", 429)

    with Node(chain, at_most_six, latency_seconds=0.01, max_blocks=100) as node:
        sync(node)
    assert 0 < len(refused) < node.http_requests / 4


# Keys and proxies


def test_a_key_in_a_header_is_sent_and_never_shown(project, chain, yolo):
    key = "h3ader-0nly-5ecret"
    chain.mine(read_ahead.WORTH_IT_FROM_BLOCKS)
    sent = set()

    def note_and_refuse(call, _reply):
        sent.add(node.last_request[1].get("authorization"))
        return refusal(-32000, f"key {key} has no archive access") if call.method == "eth_getLogs" else None

    with Node(chain, note_and_refuse) as node:
        entry = {"url": node.url, "headers": {"Authorization": f"Bearer {key}"}}
        project.follow(chain, node).edit(toml.value(node.url), toml.value(entry))
        result = project.run("sync")
    assert sent == {f"Bearer {key}"}
    assert "key *** has no archive" in result.err


@pytest.mark.parametrize(
    ("url", "hidden", "shown"),
    [
        ("https://broken-icy-mountain.quiknode.example/", "broken-icy-mountain.quiknode.example", "a mountain"),
        ("http://letmein:8545", "letmein", "8545"),
        ("http://127.0.0.1:8545/AbCdEfGh123", "AbCdEfGh123", "http://127.0.0.1:8600"),
        ("https://rpc.example/polygon/0a1b2c3d4e5f", "0a1b2c3d4e5f", "polygon has stalled"),
        ("https://rpc.example/og?network=arbitrum&dkey=Ak3yAk3y", "Ak3yAk3y", "arbitrum is lagging"),
        ("https://rpc.example/v1/plainsecret", "plainsecret", "v1"),
    ],
)
def test_a_urls_key_is_hidden_wherever_it_is_and_its_words_are_not(url, hidden, shown, monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", set())
    secrets.hide_url(url)
    assert secrets.scrub(f"{hidden}, {shown}") == f"***, {shown}"


@pytest.mark.usefixtures("short_pauses")
@pytest.mark.parametrize("host", ["sesame.invalid", "Sesame.eth.rpc.invalid", "sesame"])
def test_a_key_in_a_hosts_name_is_not_shown_though_the_node_repeats_it(host, project, chain, yolo, monkeypatch):
    with Node(chain, faults.always(refusal(-32000, "no such project: sesame"))) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.port}")
        project.follow(chain, proxy).edit(f"127.0.0.1:{proxy.port}", host)
        result = project.run("sync")
    assert "The node at chains.test.rpc[0] failed: no such project: ***." in result.err
    assert "sesame" not in result.err.lower()


def test_a_node_is_reached_through_the_environments_proxy(project, chain, yolo, monkeypatch):
    with Node(chain) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://user:pr0xy-pass@127.0.0.1:{proxy.port}")
        project.follow(chain, proxy).edit(f"127.0.0.1:{proxy.port}", "node.invalid")
        project.json("sync")
    target, headers = proxy.last_request
    assert target == f"http://node.invalid/v2/{API_KEY}"
    assert headers["proxy-authorization"] == "Basic dXNlcjpwcjB4eS1wYXNz"
    assert_as_played(project.database_url, chain)


def test_a_proxy_that_refuses_the_tunnel_is_named(project, chain, yolo, monkeypatch):
    with Node(chain) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")
        project.follow(chain, proxy).edit(f"http://127.0.0.1:{proxy.port}", "https://node.invalid")
        result = project.run("sync")
    assert result.status == 3 and "through the proxy" in result.err and API_KEY not in result.err
