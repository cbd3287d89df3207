"""One `serve` process, over a database that `sync` filled."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import OPS_TOKEN, READ_TOKEN, Project, run
from tests.own_casino import log
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.records import expected
from tests.scripted.yolo import Yolo

LP = address_of("lp")
OPEN = ["/livez", "/healthz", "/openapi.json", "/api/v1/odds/{game}"]
FOR_LPS = ["/api/v1/fees", "/api/v1/pools", "/api/v1/lps/{address}/statement"]
FOR_OPERATORS = [
    "/api/v1/status",
    "/api/v1/findings",
    "/api/v1/changes",
    "/api/v1/owed",
    "/api/v1/incidents",
    "/api/v1/incidents/{id}/ack",
    "/api/v1/incidents/{id}/resolve",
    "/api/v1/bets",
    "/api/v1/bets/{tx}",
    "/api/v1/fairness",
    "/metrics",
]


@pytest.fixture(scope="module")
def chain():
    chain = Chain()
    pool = Pool(chain)
    yolo = Yolo(chain, pools=[pool])
    pool.deposit(LP, 10**22)
    chain.emit(log("event Upgraded(address indexed implementation)", LP, at=pool.address))
    yolo.play(150, fault_rate=0.15, gap_blocks=300)
    return chain


@pytest.fixture(scope="module")
def project(postgres, tmp_path_factory, chain):
    postgres.execute("CREATE DATABASE api TEMPLATE migrated")
    project = Project(tmp_path_factory.mktemp("api") / "project", postgres.url_of("api"))
    with Node(chain) as node:
        project.follow(chain, node, end_block=chain.head).json("sync")
    yield project
    project.stop_daemons()
    postgres.execute("DROP DATABASE api WITH (FORCE)")


@pytest.fixture(scope="module")
def server(project):
    return project.start("serve")


@pytest.fixture(scope="module")
def tx(chain):
    return next(iter(expected(chain).findings))


def statuses(server, path, tx):
    """With no token, a wrong one, an LP's and an operator's."""
    url = path.format(game="flipper", address=LP, id=10**6, tx=tx)
    body = {} if path.endswith(("ack", "resolve")) else None
    return [server.get(url, token, body).status for token in (None, "wröng", READ_TOKEN, OPS_TOKEN)]


def test_every_path_keeps_to_its_access_rule(server, tx):
    assert {*server.get("/openapi.json").json()["paths"], "/openapi.json"} == {*OPEN, *FOR_LPS, *FOR_OPERATORS}
    for path in OPEN:
        assert statuses(server, path, tx) == [200] * 4, path
    for path in FOR_LPS:
        assert statuses(server, path, tx) == [401, 401, 200, 200], path
    for path in FOR_OPERATORS:
        assert statuses(server, path, tx) == [401, 401, 403, 404 if "{id}" in path else 200], path


def test_a_public_replica_opens_the_lps_paths_and_no_others(project, tx):
    read_only = "?options=-cdefault_transaction_read_only%3Don&"
    project.edit("?", read_only)
    server = project.start("serve", 'public_reports = true\npublic_url = "https://lp.example/casino/"')
    project.edit(read_only, "?")
    for path in FOR_LPS:
        assert statuses(server, path, tx) == [200] * 4, path
    for path in FOR_OPERATORS:
        assert statuses(server, path, tx)[:3] == [401, 401, 403], path
    link = server.get("/api/v1/findings?limit=1").headers["Link"]
    assert link.startswith("<https://lp.example/casino/api/v1/findings?limit=1&after=")
    refusal = server.get("/api/v1/incidents/1/ack", body={})
    assert (refusal.status, refusal.json()) == (503, {"detail": "This server's database is a read-only replica."})
    server.kill()


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("status", "status"),
        ("findings", "findings"),
        ("findings?severity=critical&game=yolo.flipper", "findings --severity critical --game yolo.flipper"),
        ("findings?from_block=500&to=2024-02-25", "findings --from-block 500 --to 2024-02-25"),
        ("bets?status=mismatched&newest_first=true", "bets --status mismatched --newest-first"),
        ("incidents", "incidents"),
        ("fees?by=day,game", "fees --by day,game"),
        ("pools", "pools"),
        ("pools?by=day&from=2024-02-25", "pools --by day --from 2024-02-25"),
        (f"lps/{LP}/statement?from=2024-02-25", f"statement {LP} --from 2024-02-25"),
        ("bets/{tx}", "explain {tx}"),
        ("fairness", "fairness"),
        ("odds/dontfallin?mines=3&tiles=5", "odds dontfallin --mines 3 --tiles 5"),
    ],
)
def test_a_body_is_the_command_s_json(server, tx, path, command):
    body = server.get(f"/api/v1/{path.format(tx=tx)}").json()
    assert body
    assert body == json.loads(run("--config", server.config, *command.format(tx=tx).split(), "--json").out)


def test_csv_is_the_command_s_too(project, server):
    tables = server.get("/api/v1/fees?by=day&format=csv").text, project.run("fees", "--by", "day", "--csv").out
    served, printed = (list(csv.reader(io.StringIO(table))) for table in tables)
    assert served == printed


@pytest.mark.parametrize("path", ["findings?severity=critical", "incidents?", "bets?", "bets?newest_first=true"])
def test_following_links_gives_every_row_once(server, path):
    url, rows = f"/api/v1/{path}&limit=3", []
    while url:
        response = server.get(url)
        assert 1 <= len(response.json()) <= 3
        rows += response.json()
        url = (link := response.headers["Link"]) and re.fullmatch(r'<(.*)>; rel="next"', link)[1]
    assert len(rows) > 3
    assert rows == server.get(f"/api/v1/{path}&limit=1000").json()


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("findings?kind=multiplyer", None, 400, 'Did you mean "multiplier"?'),
        ("findings?after=x", None, 400, "Link header"),
        ("bets?after=1-2", None, 400, "Link header"),
        ("bets?status=won", None, 400, "no status"),
        ("bets?player=0x12", None, 400, "not an address"),
        ("findings?limit=1001", None, 422, "limit"),
        ("findings?chain=%00", None, 404, "no chain"),
        ("findings?from=yesterday", None, 400, "such as 2026-03-31"),
        ("fees?from=2024-03-02&to=2024-03-01", None, 400, "before it begins"),
        ("lps/0x12/statement", None, 400, "address"),
        ("bets/0x12", None, 400, "hash"),
        (f"bets/0x{'00' * 32}", None, 404, "No indexed bet"),
        ("incidents/0/ack", {}, 422, "id"),
        ("incidents/1/ack", {"note": "a\0b"}, 400, "plain text"),
        ("incidents/1/resolve", {"note": "a" * 2_001}, 400, "2,000 characters"),
        ("incidents/1/resolve", {"note": 7}, 422, "note"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(server, path, body, status, words):
    response = server.get(f"/api/v1/{path}", body=body)
    assert response.status == status
    assert words in response.json()["detail"]


def test_a_large_body_is_refused(server):
    assert urllib3.request("POST", f"{server.url}/api/v1/incidents/1/ack", json={"note": "a" * 70_000}).status == 413


def test_metrics_and_views_count_what_was_played(project, server, chain):
    families = text_string_to_metric_families(server.get("/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    played = expected(chain)
    assert {status: values["countroom_bets", status] for status in played.bets} == played.bets
    assert (values["countroom_indexed_block", "test"], values[("countroom_healthy",)]) == (chain.head, 1)

    [fees] = played.fees.values()
    sums = [(fees["bets"], fees["lp_fee"], fees["lp_fee_due"])]
    assert project.sql("SELECT count(*), sum(lp_fee), sum(lp_fee_due) FROM v_bets") == sums
    assert project.sql("SELECT sum(bets), sum(lp_fee), sum(lp_fee_due) FROM v_daily_fees") == sums
    assert set(played.findings) <= {tx_hash for (tx_hash,) in project.sql("SELECT tx_hash FROM v_findings")}
    assert project.sql("SELECT count(*) > 0 FROM v_pool_history") == [(True,)]


def test_the_documented_examples_have_the_keys_of_real_replies(server, tx):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        if path.startswith("/api") and "get" in methods:
            example = methods["get"]["responses"]["200"]["content"]["application/json"]["example"]
            real = server.get(path.format(game="flipper", address=LP, tx=tx)).json()
            example, real = (each[0] if isinstance(each, list) else each for each in (example, real))
            given = {key for key, value in real.items() if value is not None}
            assert given <= example.keys() <= real.keys(), path


def test_schemathesis_finds_no_server_error(server, tmp_path):
    """It resolves incidents, so no other test here relies on their states."""
    options = "--checks=not_a_server_error", "--phases=examples,fuzzing", "--max-examples=5", "--seed=1"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
    command += ["--header", f"Authorization: Bearer {OPS_TOKEN}", "--suppress-health-check=all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Selected: " in result.stdout
    assert [line for line in server.log.splitlines() if json.loads(line)["level"] == "error"] == []
