"""The manual's links lead somewhere, and the README's rule does what the README says."""

import json
import re

import pytest

from tests.harness import ROOT
from tests.project.test_examples import example, overpaid
from tests.recordings.replay import Replay

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readmes_rule_finds_the_overpaid_bets_in_the_words_shown(project):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    replay = Replay("monadflip-overpays")
    with example(project, "monadflip", replay):
        (project.folder / "rules.py").write_text(blocks["python"])
        project.edit("currencies =", "# currencies =")
        printed = project.run("try").out
        findings = json.loads(project.run("try", "--json").out)["findings"]
    assert set(blocks["text"].splitlines()) <= set(printed.splitlines())
    blamed = [finding["tx_hash"] for finding in findings if finding["severity"] == "critical"]
    assert sorted(blamed) == sorted(bet["close_tx"] for bet in overpaid(replay))
