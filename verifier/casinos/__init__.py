"""The casinos that come with countroom. Each is written with `verifier.rules` alone, as a user's would be."""

from verifier.casinos import erc4626, roobet
from verifier.casinos.betswirl import bank as betswirl_bank
from verifier.casinos.betswirl import games as betswirl
from verifier.casinos.yolo import games as yolo
from verifier.rules import Game, Rule

KINDS: dict[str, type[Rule]] = {
    "yolo.flipper": yolo.Flipper,
    "yolo.quantum": yolo.Quantum,
    "yolo.dontfallin": yolo.DontFallIn,
    "yolo.laserblast": yolo.LaserBlast,
    "erc4626": erc4626.Erc4626,
    "betswirl.cointoss": betswirl.CoinToss,
    "betswirl.dice": betswirl.Dice,
    "betswirl.roulette": betswirl.Roulette,
    "betswirl.keno": betswirl.Keno,
    "betswirl.weighted": betswirl.Weighted,
    "betswirl.bank": betswirl_bank.Bank,
}
"""These are the built-in values of `kind` in `[[contracts]]`."""
TABLE_GAMES: dict[str, type[Game]] = {"roobet-mines": roobet.Mines}
"""These games are played on no chain."""
