"""One module per protocol. To add one, list its handlers here."""

from indexer.protocols.base import Handler
from indexer.protocols.betswirl import BetSwirlGame
from indexer.protocols.betswirl_bank import BetSwirlBank
from indexer.protocols.erc4626 import Vault
from indexer.protocols.yolo import YoloGame

_HANDLERS: list[type[Handler]] = [YoloGame, Vault, BetSwirlGame, BetSwirlBank]
KINDS = {kind: handler for handler in _HANDLERS for kind in handler.TITLES}
