"""Rigged outcomes with correct arithmetic, through `sync`, `findings` and `fairness`."""

import shutil
from collections import Counter
from fractions import Fraction
from math import comb, sqrt
from random import Random

import pytest

from tests.harness import ROOT
from tests.indexing import stored_state
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import Dice
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import DontFallIn, Flipper, LaserBlast, Quantum
from verifier.books import fairness as tallies
from verifier.casinos.yolo import games

CHEAT, OTHER = address_of("cheat"), address_of("other")
WIN, LOSS = True, False


@pytest.fixture
def chain():
    return Chain(finality_depth=1_000)


@pytest.fixture
def casino(chain):
    return Yolo(chain)


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


@pytest.fixture
def synced(project, chain, node):
    def sync(*options):
        project.follow(chain, node).json("sync", *options)
        return project

    return sync


def play(casino, results, per_bet=1, player=CHEAT, wager=None):
    """With no player, each bet has a new one."""
    for start in range(0, len(results), per_bet):
        rounds = results[start : start + per_bet]
        bettor = player or address_of(f"passer-by {casino.chain.head}")
        casino.settle(casino.place(wager or Flipper(), rounds=len(rounds), player=bettor), rounds)


def flips(count, win_rate, seed=0):
    random = Random(seed)
    return [random.random() < win_rate for _ in range(count)]


def accused(project):
    return [finding["player"] for finding in project.json("findings", "--kind", "improbable")]


def outcome(project):
    """All that a user sees, but for incident numbers, which a reorg uses up."""
    return [finding | {"incident": None} for finding in project.json("findings")], project.json("fairness")


def test_54_wins_in_60_flips_are_raised_once_in_any_order_and_grouping(casino, synced):
    wins, losses = [WIN] * 54, [LOSS] * 6
    orders = [wins[:place] + losses + wins[place:] for place in (0, 20, 54)]
    orders += [Random(seed).sample(wins + losses, 60) for seed in range(3)]
    players = []
    for order in orders:
        for per_bet in (1, 7, 60):
            players.append(address_of(f"cheat {len(players)}"))
            play(casino, order, per_bet, players[-1])
    project = synced()

    assert accused(project) == players
    assert {finding["severity"] for finding in project.json("findings")} == {"warning"}
    assert {status for status, count in project.json("status")["bets"].items() if count} == {"verified"}


def test_the_finding_names_the_figures_and_is_not_repeated_by_later_cheating(casino, synced):
    play(casino, [WIN] * 54 + [LOSS] * 6, 60)
    synced()
    play(casino, [WIN] * 500, 10)
    project = synced()

    assert sorted(finding["kind"] for finding in project.json("findings")) == ["improbable", "rtp_drift"]
    (finding,) = project.json("findings", "--kind", "improbable")
    assert "180.0% of stakes over 60 rounds, where 100.0% is expected" in finding["message"]
    assert project.json("fairness")["players"][0]["improbable"] is True


def test_one_jackpot_raises_nothing(casino, synced):
    play(casino, [0], player=address_of("quantum"), wager=Quantum(False, 10_000_000))
    play(casino, [0], player=address_of("laserblast"), wager=LaserBlast(3, 16))
    play(casino, [(2**13 - 1) << 12], player=address_of("lava"), wager=DontFallIn(13, 2**12 - 1))
    project = synced()

    assert project.json("findings") == []
    returns = {row["player"]: Fraction(row["observed_return"]) for row in project.json("fairness")["players"]}
    assert (returns[address_of("quantum")], returns[address_of("lava")]) == (1_000, 5_200_300)


def test_fair_play_of_every_game_raises_nothing(chain, casino, synced):
    casino.play(1_000)
    BetSwirl(chain).play(300)
    project = synced()

    assert project.json("findings") == []
    assert len(project.json("fairness")["games"]) == 9


@pytest.mark.parametrize(("win_rate", "direction"), [(0.6, "more"), (0.4, "less")])
def test_a_rigged_contract_is_raised_though_no_player_stands_out(casino, synced, win_rate, direction):
    play(casino, flips(2_500, win_rate), 10, player=None)

    (finding,) = synced().json("findings")
    assert (finding["kind"], finding["contract"]) == ("rtp_drift", casino.addresses[Flipper])
    assert f"returns {direction} to its players" in finding["message"]


def test_a_player_who_always_loses_is_not_accused(casino, synced):
    play(casino, [LOSS] * 200, 10)
    assert [finding["kind"] for finding in synced().json("findings")] == ["rtp_drift"]


def test_predicted_dice_at_betswirl_are_raised(chain, synced):
    play(BetSwirl(chain, bankroll=10**30), [100] * 15, wager=Dice(90))
    assert accused(synced()) == [CHEAT]


def test_dont_fall_in_is_tested_only_upwards(casino, synced):
    play(casino, [0b111] * 100, player=OTHER, wager=DontFallIn(3, 0b11111))
    assert synced().json("findings") == []

    play(casino, [0b111 << 20] * 60, wager=DontFallIn(3, 0b11111))
    project = synced()
    assert accused(project) == [CHEAT]
    assert project.json("fairness")["games"][0]["outcomes"] == []


ONE_IN_FIVE = DontFallIn(20, 1)
SAFE, LAVA = (2**20 - 1) << 1, 2**20 - 1


def open_games(casino, count, wager=ONE_IN_FIVE, player=CHEAT):
    return [casino.place(wager, player=player) for _ in range(count)]


def settle(casino, bets, result):
    for bet in bets:
        casino.settle(bet, [result])


def kinds(project):
    return sorted(finding["kind"] for finding in project.json("findings") if finding["kind"] != "stuck")


@pytest.mark.parametrize(("earlier", "count"), [(0, 100), (50, 100), (0, 160), (0, 640)])
@pytest.mark.parametrize("are_winners_first", [True, False])
def test_honest_games_open_at_once_raise_nothing_whoever_ends_first(casino, synced, earlier, count, are_winners_first):
    play(casino, [SAFE, LAVA, LAVA, LAVA, LAVA] * (earlier // 5), wager=ONE_IN_FIVE)
    bets = open_games(casino, count)
    endings = [(bets[::5], SAFE), ([bet for number, bet in enumerate(bets) if number % 5], LAVA)]
    for some, result in endings if are_winners_first else reversed(endings):
        settle(casino, some, result)
        project = synced()
        assert kinds(project) == []
    (game,) = project.json("fairness")["games"]
    assert (game["rounds"], game["observed_return"]) == (earlier + count, "1.000000")


@pytest.mark.parametrize("are_winners_first", [True, False])
def test_rigged_games_open_at_once_are_raised_though_some_are_abandoned(casino, synced, are_winners_first):
    bets = open_games(casino, 105)
    endings = [(bets[5:65], SAFE), (bets[65:], LAVA)]
    for some, result in endings if are_winners_first else reversed(endings):
        settle(casino, some, result)
    assert kinds(synced()) == ["improbable", "rtp_drift"]


def test_an_alarm_that_refunded_bets_held_back_is_raised_by_the_next_round(casino, synced):
    bets = open_games(casino, 100)
    settle(casino, bets[:20], SAFE)
    for bet in bets[20:]:
        casino.refund(bet)
    assert kinds(synced()) == []
    play(casino, [SAFE], wager=ONE_IN_FIVE)
    assert kinds(synced()) == ["improbable", "rtp_drift"]


@pytest.mark.parametrize(("later", "hours", "count"), [(LOSS, 23, 1), (LOSS, 25, 2), (WIN, 0, 2)])
def test_drift_is_raised_again_the_next_day_or_in_the_other_direction(chain, casino, synced, later, hours, count):
    play(casino, [LOSS] * 50, 50, player=None)
    synced().json("resolve", 1)
    chain.mine(1, seconds=3_600 * hours)
    play(casino, [later] * 300, 5, player=None)
    assert [each["kind"] for each in synced().json("incidents")] == ["rtp_drift"] * count


@pytest.mark.parametrize(
    ("bets_a_toss", "player", "found"), [(60, None, []), (60, CHEAT, []), (1, CHEAT, ["improbable", "rtp_drift"])]
)
def test_bets_that_share_a_draw_count_once(project, chain, casino, synced, bets_a_toss, player, found):
    chain.contracts[casino.addresses[Flipper]].kind = "rules.py:Flipper"
    shutil.copy(ROOT / "abis" / "yolo.flipper.json", project.folder / "Flipper.json")
    rule = (ROOT / "bench" / "flipper_rule.py").read_text()
    (project.folder / "rules.py").write_text(rule.replace("side=isGold,", "side=isGold, group=1,"))
    for _ in range(60 // bets_a_toss):
        bets = [casino.place(Flipper(), player=player or address_of(str(n))) for n in range(bets_a_toss)]
        for number, bet in enumerate(bets):
            casino.settle(bet, [WIN])
            if number == 5:
                synced()
    assert kinds(synced()) == found
    assert project.json("fairness")["games"][0]["rounds"] == 60 // bets_a_toss


@pytest.mark.parametrize(("win_rate", "found"), [(0.5, []), (0.8, ["improbable", "rtp_drift"])])
def test_losers_who_never_come_to_claim_count_as_losers(chain, casino, synced, monkeypatch, win_rate, found):
    monkeypatch.setattr(games.Flipper, "player_settles", True)
    for is_win in flips(400, win_rate):
        bet = casino.place(Flipper(), player=CHEAT)
        settle(casino, [bet] * is_win, WIN)
        chain.mine(1, seconds=3_600)
    assert sorted(set(kinds(synced()))) == found


def test_winners_who_claim_late_do_not_make_the_contract_look_mean(casino, synced, monkeypatch):
    monkeypatch.setattr(games.Flipper, "player_settles", True)
    bets = open_games(casino, 300, Flipper())
    settle(casino, bets[::2], LOSS)
    settle(casino, bets[1::2], WIN)
    assert kinds(synced()) == []


def test_abandoned_games_hide_no_later_cheating_and_restarts_change_nothing(chain, casino, node, synced, new_project):
    abandoned = open_games(casino, 200)
    play(casino, [LAVA] * 130, wager=ONE_IN_FIVE)
    synced()
    chain.mine(1, seconds=2 * 86_400)
    play(casino, [LAVA], wager=ONE_IN_FIVE)
    synced()
    settle(casino, abandoned[:40], SAFE)
    assert kinds(synced()) == []

    play(casino, [SAFE] * 40, wager=ONE_IN_FIVE)
    whole = new_project().follow(chain, node)
    whole.json("sync")
    assert kinds(whole) == ["improbable", "rtp_drift"]
    assert outcome(synced()) == outcome(whole)


def test_cheating_is_raised_while_a_top_up_waits_for_earlier_games_also_after_a_restart(casino, synced):
    """Twenty wins at one in five multiply a fresh purse by over 10¹², and do not make up for the 128 losses before."""
    open_games(casino, 30)
    play(casino, [LAVA] * 128, wager=ONE_IN_FIVE)
    assert kinds(synced()) == []
    play(casino, [SAFE] * 20, wager=ONE_IN_FIVE)
    assert accused(synced()) == [CHEAT]


def test_a_long_fair_history_does_not_hide_cheating(casino, synced):
    play(casino, flips(30_000, 0.5), 500)
    assert synced().json("findings") == []

    play(casino, flips(200, 0.9), 10)
    project = synced()
    assert accused(project) == [CHEAT]
    assert float(project.json("fairness")["players"][0]["observed_return"]) < 1.02


def test_batches_restarts_and_deriving_again_change_nothing(chain, casino, node, synced, new_project):
    casino.play(30)
    play(casino, flips(400, 0.8), 9)
    casino.play(30)
    whole = new_project().follow(chain, node)
    whole.json("sync")
    at_once = outcome(whole)
    assert len(at_once[0]) == 2

    node.max_blocks = 13
    for block in (130, 171, 172, at_once[0][0]["block_number"] - 1, at_once[0][0]["block_number"]):
        synced("--to-block", block)
    project = synced()
    assert outcome(project) == at_once
    project.json("reverify")
    assert outcome(project) == at_once


def test_a_reorg_takes_back_rounds_and_findings_and_they_can_be_raised_again(chain, casino, node, synced, new_project):
    play(casino, [WIN] * 20, 5)
    before, fork = outcome(synced()), chain.head
    play(casino, [WIN] * 40, 5)
    assert accused(synced()) == [CHEAT]

    depth = chain.head - fork
    chain.reorg(depth)
    chain.mine(depth + 1)
    assert outcome(synced()) == before

    play(casino, [WIN] * 15, 5)  # Too few by themselves: the 20 before the fork must still count.
    assert accused(synced()) == [CHEAT]
    chain.reorg(4, remine=True)
    clean = new_project().follow(chain, node)
    clean.json("sync")
    assert outcome(synced()) == outcome(clean)


def test_the_report_agrees_with_a_calculation_from_the_published_paytable(casino, synced):
    paytable = [Fraction(m) for m in "5.0 1.9 1.1 1.0 0.6 1.0 1.1 1.9 5.0".split()]
    variance = sum(Fraction(comb(8, slot), 256) * m * m for slot, m in enumerate(paytable)) - 1
    random = Random(1)
    paths, coins = [random.getrandbits(8) for _ in range(900)], [WIN] * 30 + [LOSS] * 20
    play(casino, paths, 45, wager=LaserBlast(1, 8))
    play(casino, coins, 10)
    play(casino, [WIN, WIN, WIN, LOSS], player=OTHER)
    project = synced()
    report = project.json("fairness")
    paid = [paytable[path.bit_count()] for path in paths]

    def check(row, rounds, returned, total_variance):
        margin = 3 * sqrt(total_variance) / rounds
        figures = [float(row[name]) for name in ("observed_return", "expected_return", "low", "high")]
        assert row["rounds"] == rounds
        assert figures == pytest.approx([returned / rounds, 1, max(1 - margin, 0), 1 + margin], abs=2e-6)

    flipper, laserblast = report["games"]
    check(flipper, 54, 66, 54)
    check(laserblast, 900, sum(paid), 900 * variance)
    players = {row["player"]: row for row in report["players"]}
    check(players[CHEAT], 950, sum(paid) + 60, 900 * variance + 50)
    check(players[OTHER], 4, 6, 4)

    seen = Counter(int(m) for m in paid)
    assert [(row["pays"], row["seen"], row["expected"]) for row in laserblast["outcomes"]] == [
        ("under 1×", seen[0], f"{900 * 70 / 256:.1f}"),
        ("1× to under 2×", seen[1], f"{900 * 184 / 256:.1f}"),
        ("2× to under 10×", seen[5], f"{900 * 2 / 256:.1f}"),
    ]
    assert project.json("fairness", "--player", OTHER)["players"] == [players[OTHER]]
    assert project.json("fairness", "--limit", 1)["players"] == [players[OTHER]]
    assert "122.2%" in project.run("fairness").out


def test_players_are_ranked_by_standard_deviations_above_their_expected_return(casino, synced):
    """A flip returns 0 or 2, so w wins and l losses lie (w − l) / √(w + l) standard deviations above it."""
    ranked = {address_of(f"{wins} to {losses}"): (wins, losses) for wins, losses in [(9, 0), (2, 0), (56, 44), (1, 0)]}
    for player, (wins, losses) in reversed(ranked.items()):
        play(casino, Random(0).sample([WIN] * wins + [LOSS] * losses, wins + losses), 50, player)
    assert [row["player"] for row in synced().json("fairness")["players"]] == list(ranked)  # 3, 1.41, 1.2 and 1.


def test_a_player_whose_only_bet_played_no_round_is_left_out(chain, casino, synced):
    bet = casino.place(Flipper(), rounds=2, player=CHEAT)
    fields = {"numberOfRoundsPlayed": 0, "protocolFee": 0, "liquidityPoolFee": 0}
    chain.emit(casino._event(bet, "GameCompleted", results=[False] * 2, payouts=[0] * 2, **fields))

    assert synced().json("fairness") == {"games": [], "players": []}


def test_tallies_that_leave_the_memory_give_the_same_report_and_follow_a_reorg(new_project, monkeypatch):
    chain = Chain(finality_depth=500)
    yolo, small, whole = Yolo(chain, players=60), new_project(), new_project()
    with Node(chain) as node, monkeypatch.context() as patch:
        patch.setattr(tallies, "MOST_PLAYERS", 8)
        for turn in range(8):
            yolo.play(40)
            if turn % 3 == 2:
                chain.reorg(130)
                chain.mine(131)
            small.follow(chain, node).json("sync")
        assert sum(key.startswith(b"player:") for key in stored_state(small.database_url)["memory"]) <= 8
        patch.undo()
        whole.follow(chain, node).json("sync")
    expected = whole.json("fairness", "--limit", 60)
    assert len(expected["players"]) > 50
    assert small.json("fairness", "--limit", 60) == expected
    assert small.json("fairness", "--limit", 5)["players"] == expected["players"][:5]
    for row in expected["players"][::10]:
        assert small.json("fairness", "--player", row["player"])["players"] == [row]


def test_a_few_large_bets_that_are_rigged_do_not_hide_among_small_ones(project, casino, synced):
    random = Random(1)
    for number in range(2_000):
        is_large = number % 40 == 0
        bet = casino.place(Flipper(is_gold=True), 10**18 if is_large else 10**15, player=CHEAT)
        casino.settle(bet, [is_large or random.random() < 0.5])
    synced()
    [finding] = project.json("findings")
    assert (finding["kind"], "on stakes from 0.5764 ETH to 2.3058 ETH" in finding["message"]) == ("rtp_drift", True)


@pytest.mark.parametrize("first", [WIN, LOSS])
def test_a_casino_that_settles_in_order_of_result_is_not_accused(project, chain, casino, synced, first):
    random = Random(2)
    bets = [
        (casino.place(Flipper(is_gold=True), player=address_of(f"player {n}")), random.random() < 0.5)
        for n in range(600)
    ]
    for number, (bet, wins) in enumerate(sorted(bets, key=lambda each: each[1] != first)):
        casino.settle(bet, [wins])
        if number == 200:
            synced()
    synced()
    assert [each for each in project.json("findings") if each["kind"] != "stuck"] == []


def test_a_house_that_refunds_the_wins_that_only_it_can_see_is_found(project, casino, synced):
    random = Random(3)
    for _ in range(100):
        bet = casino.place(Flipper(is_gold=True), player=OTHER)
        casino.refund(bet) if random.random() < 0.5 else casino.settle(bet, [LOSS])
    synced()
    assert [each["kind"] for each in project.json("findings")] == ["rtp_drift"]
