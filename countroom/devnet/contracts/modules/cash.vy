# pragma version ~=0.4.3
"""
@notice Moves a currency: an ERC-20 token, or the native coin, whose address is zero.
"""

from ethereum.ercs import IERC20

NATIVE: constant(address) = empty(address)


@internal
@payable
def collect(currency: address, amount: uint256):
    if currency == NATIVE:
        assert msg.value == amount, "wrong value sent"
    else:
        assert msg.value == 0, "wrong value sent"
        assert extcall IERC20(currency).transferFrom(msg.sender, self, amount)


@internal
def pay(currency: address, recipient: address, amount: uint256):
    if amount == 0:
        return
    if currency == NATIVE:
        raw_call(recipient, b"", value=amount)
    else:
        assert extcall IERC20(currency).transfer(recipient, amount)


@internal
@view
def held(currency: address) -> uint256:
    if currency == NATIVE:
        return self.balance
    return staticcall IERC20(currency).balanceOf(self)
