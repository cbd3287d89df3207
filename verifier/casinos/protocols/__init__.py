"""One module per protocol. To add one, list its handlers here."""

from verifier.casinos.protocols.base import Handler
from verifier.casinos.protocols.betswirl import BetSwirlGame
from verifier.casinos.protocols.betswirl_bank import BetSwirlBank
from verifier.casinos.protocols.erc4626 import Vault
from verifier.casinos.protocols.yolo import YoloGame

_HANDLERS: list[type[Handler]] = [YoloGame, Vault, BetSwirlGame, BetSwirlBank]
KINDS = {kind: handler for handler in _HANDLERS for kind in handler.TITLES}
