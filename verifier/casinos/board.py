"""The 25 tiles that Don't Fall In and Mines are both played on."""

from verifier.rules import Option

TILES = 25
BOARD = {
    "mines": Option("Mines", "lava pools or mines, from 1 to 24.", range(1, TILES), "3", is_choice=True),
    "tiles": Option(
        "Tiles to reveal",
        "safe tiles to reveal.",
        lambda chosen: range(1, TILES - chosen["mines"] + 1),
        "5",
        is_choice=True,
    ),
}
