# pragma version ~=0.4.3
"""
@notice An ERC-4626 vault that backs the games' bets in one currency.
@dev Its assets are its real balance, so a plain transfer to it is yield that leaves no log here.
"""

from .modules import cash
from .modules import erc20

initializes: erc20
exports: erc20.__interface__

event Deposit:
    sender: indexed(address)
    owner: indexed(address)
    assets: uint256
    shares: uint256

event Withdraw:
    sender: indexed(address)
    receiver: indexed(address)
    owner: indexed(address)
    assets: uint256
    shares: uint256

OPERATOR: immutable(address)
asset: public(immutable(address))
is_game: public(HashMap[address, bool])


@deploy
def __init__(currency: address, name: String[64], symbol: String[32], decimals: uint8):
    erc20.__init__(name, symbol, decimals)
    OPERATOR = msg.sender
    asset = currency


@external
@payable
def __default__():
    assert len(msg.data) == 0, "no such function"
    assert asset == cash.NATIVE, "not the native pool"


@external
@view
def totalAssets() -> uint256:
    return cash.held(asset)


@external
@view
def convertToShares(assets: uint256) -> uint256:
    return self.shares_for(assets, cash.held(asset))


@external
@view
def convertToAssets(shares: uint256) -> uint256:
    return self.assets_for(shares)


@external
@payable
def deposit(assets: uint256, owner: address) -> uint256:
    cash.collect(asset, assets)
    shares: uint256 = self.shares_for(assets, cash.held(asset) - assets)
    erc20.mint(owner, shares)
    log Deposit(sender=msg.sender, owner=owner, assets=assets, shares=shares)
    return shares


@external
def withdraw(assets: uint256, receiver: address, owner: address) -> uint256:
    # Rounded up, so that the remainder stays with the other holders.
    total_assets: uint256 = cash.held(asset)
    shares: uint256 = (assets * erc20.totalSupply + total_assets - 1) // total_assets
    self.pay_out(assets, shares, receiver, owner)
    return shares


@external
def redeem(shares: uint256, receiver: address, owner: address) -> uint256:
    assets: uint256 = self.assets_for(shares)
    self.pay_out(assets, shares, receiver, owner)
    return assets


@external
def add_game(game: address):
    assert msg.sender == OPERATOR, "not the operator"
    self.is_game[game] = True


@external
def cover(amount: uint256):
    """
    @notice Sends a game what a settlement costs beyond its stakes.
    """
    assert self.is_game[msg.sender], "not a game"
    cash.pay(asset, msg.sender, amount)


@external
def steal(amount: uint256):
    """
    @notice A planted fault: assets leave, and the pool logs nothing.
    """
    assert msg.sender == OPERATOR, "not the operator"
    cash.pay(asset, msg.sender, amount)


@external
@payable
def deposit_for_half(assets: uint256):
    """
    @notice A planted fault: a deposit buys half of the shares that it should.
    """
    cash.collect(asset, assets)
    shares: uint256 = self.shares_for(assets, cash.held(asset) - assets) // 2
    erc20.mint(msg.sender, shares)
    log Deposit(sender=msg.sender, owner=msg.sender, assets=assets, shares=shares)


@internal
@view
def shares_for(assets: uint256, total_assets: uint256) -> uint256:
    if erc20.totalSupply == 0:
        return assets
    return assets * erc20.totalSupply // total_assets


@internal
@view
def assets_for(shares: uint256) -> uint256:
    if erc20.totalSupply == 0:
        return shares
    return shares * cash.held(asset) // erc20.totalSupply


@internal
def pay_out(assets: uint256, shares: uint256, receiver: address, owner: address):
    assert shares > 0, "no shares"
    erc20.spend_allowance(owner, shares)
    erc20.burn(owner, shares)
    cash.pay(asset, receiver, assets)
    log Withdraw(sender=msg.sender, receiver=receiver, owner=owner, assets=assets, shares=shares)
