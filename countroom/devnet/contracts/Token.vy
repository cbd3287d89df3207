# pragma version ~=0.4.3
"""
@notice Play money: anyone may mint it.
"""

from .modules import erc20

initializes: erc20
exports: erc20.__interface__


@deploy
def __init__(name: String[64], symbol: String[32], decimals: uint8):
    erc20.__init__(name, symbol, decimals)


@external
def mint(to: address, amount: uint256):
    erc20.mint(to, amount)
