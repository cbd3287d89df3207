"""The promise: whatever costs somebody money raises a finding, and where the node cannot show it, is not verified.

Each seed takes an honest history, steals from it once, and syncs it on some kind of node. COUNTROOM_THEFTS sets how
many seeds are tried.
"""

import gc
import os
from dataclasses import dataclass
from random import Random

import pytest

from tests.thefts.changes import (
    ACCOUNT_CHANGES,
    CHANGES,
    CHANGES_OF_ORDER,
    alter_result,
    alter_stake,
    drop_placement,
    forge_payment,
    repeat_placement,
)
from tests.thefts.history import NAMES, WITH_ACCOUNTS, WITH_SHARED_KEYS, History

pytestmark = pytest.mark.usefixtures("short_pauses")
_ONCE_FAILED = [642, 834, 1298, 1577, 2631, 4985]
SEEDS = sorted({*range(int(os.environ.get("COUNTROOM_THEFTS", "48"))), *_ONCE_FAILED})
NODES = ["archive", "archive", "no traces", "free plan", "no receipts"]
STARTS = ["deployment", "deployment", "late", "late, with no earlier logs", "after a gap"]


@dataclass
class Setting:
    node: str
    start: str
    first_block: int
    """From here on every block is read."""

    def sync(self, project, history):
        history.has_traces = self.node == "archive"
        history.state_blocks = 16 if self.node in ("free plan", "no receipts") else None
        history.finds_transactions = self.node != "no receipts"
        history.oldest_logs = self.first_block if self.start == "late, with no earlier logs" else 0
        with history.serving() as url:
            history.configure(project, url, self.first_block if self.start.startswith("late") else None)
            if self.start == "after a gap":
                history.lost_blocks = gap = range(self.first_block - 10, self.first_block)
                project.json("skip", "--from-block", gap[0], "--to-block", gap[-1])
            project.json("sync")


def setting_for(history, bet, random):
    """A late start or a gap ends shortly before the bet, or while it is open."""
    start, earliest = random.choice(STARTS), min(each["place_block"] for each in history.bets) + 12
    first_block = random.randint(bet["place_block"] - 25, history.block_of(bet["close_tx"]))
    if start == "deployment" or first_block < earliest:
        return Setting(random.choice(NODES), "deployment", 0)
    return Setting(random.choice(NODES), start, first_block)


def findings_of(project):
    routine = "kind IN ('admin', 'stuck') OR (kind, severity) = ('insolvent', 'warning')"
    rows = project.sql(f"SELECT kind, tx_hash, message FROM v_findings WHERE NOT ({routine})")
    return sorted(rows, key=str)


def cases(seeds):
    """The casinos that keep accounts get as many each as the others."""
    return [(each, NAMES[each % len(NAMES)]) for each in seeds] + [
        (each, WITH_ACCOUNTS[each % 2]) for each in range(len(seeds) * len(WITH_ACCOUNTS) // len(NAMES))
    ]


@pytest.mark.parametrize(("seed", "name"), cases(SEEDS))
def test_no_theft_passes(project, seed, name):
    steal(project, seed, name, CHANGES + ACCOUNT_CHANGES * (name in WITH_ACCOUNTS))


@pytest.mark.parametrize("name", ["vault777", "overtime"])
@pytest.mark.parametrize("seed", range(len(SEEDS) // 10))
def test_no_change_of_order_passes(project, seed, name):
    steal(project, seed, name, CHANGES_OF_ORDER)


def steal(project, seed, name, changes):
    if seed % 50 == 49:  # A sync freezes all that exists, so a long run would keep every history.
        gc.unfreeze()
        gc.collect()
    random = Random(seed)
    history, theft = History(name), None
    has_shared_keys = history.name in WITH_SHARED_KEYS and random.random() < 0.4
    if has_shared_keys:
        history.share_keys()
    while not theft:
        bet, change = random.choice(history.bets), random.choice(changes)
        theft = change(history, bet, random)
    history.cover_overdrafts()
    # Where keys are shared, a record may pass for another bet's, and the theft shows only when that one's comes.
    if not has_shared_keys:
        history.head = min(history.block_of(bet["close_tx"]) + random.choice([2, 10, 40]), history.head)
    setting = Setting(random.choice(NODES), "deployment", 0) if has_shared_keys else setting_for(history, bet, random)
    setting.sync(project, history)

    found, own = findings_of(project), {bet["place_tx"], bet["close_tx"], theft.spoilt, *theft.also}
    of_theft = [each for each in found if each[1] in own or (has_shared_keys and each[1])]
    story = (
        f"{history.name}, {change.__name__}: {theft.what}; {setting}; shared keys: {has_shared_keys}; {bet}; {found}"
    )
    # Getters are as they were recorded, so they may disagree with a changed log. They show only whole blocks.
    blocks = {history.block_of(tx) for tx in own}
    others = [each for each in found if each not in of_theft and each[1] and history.block_of(each[1]) not in blocks]
    if history.name == "basedkeno" and change is alter_result:  # Its bets share a draw, so all of them are cheated.
        others = [each for each in others if each[0] != "draw"]
    if history.name == "tote" and change in (alter_stake, drop_placement, repeat_placement):  # Its whole pot is off.
        others = [each for each in others if each[0] not in ("multiplier", "transfer")]
    assert not others, f"Another bet is accused: {others}. {story}"
    is_all_shown = (
        setting.node == "archive" and setting.first_block <= bet["place_block"] and "no earlier" not in setting.start
    )
    if is_all_shown and theft.is_provable and setting.start != "after a gap":
        assert of_theft, f"It was not found. {story}"
    elif not of_theft and not (change is forge_payment and found):  # The audit finds coin that leaves a pool.
        query = "SELECT status = 'verified' OR (status = 'refunded' AND cash_ok) FROM bets WHERE tx_hash = %s"
        passes = [passed for (passed,) in project.sql(query, [bytes.fromhex(theft.spoilt[2:])])]
        seen = [each for each in history.bets if each["close_tx"] == bet["close_tx"]]
        assert sum(map(bool, passes)) < len(seen), f"It was verified. {story}"


@pytest.mark.parametrize(("seed", "name"), cases(range(max(len(SEEDS) // 10, len(NAMES)))))
def test_an_honest_history_raises_nothing_in_any_of_those_settings(project, seed, name):
    random = Random(f"honest {seed}")
    history = History(name)
    setting = setting_for(history, random.choice(history.bets), random)
    setting.sync(project, history)
    assert findings_of(project) == [], setting


@pytest.mark.parametrize("node", ["archive", "free plan"])
@pytest.mark.parametrize("name", WITH_SHARED_KEYS)
def test_bets_that_share_a_key_raise_nothing(project, name, node):
    history = History(name)
    history.share_keys()
    Setting(node, "deployment", 0).sync(project, history)
    assert findings_of(project) == []
    assert project.json("status")["bets"]["pending"] == 0
