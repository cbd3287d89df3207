# pragma version ~=0.4.3
"""
@notice A token that anyone may move. It can wrap the coin as WETH does, take a fee, or log in a way of its own.
"""

event Transfer:
    sender: indexed(address)
    to: indexed(address)
    value: uint256

event Moved:
    sender: address
    to: address
    value: uint256

event Deposit:
    dst: indexed(address)
    wad: uint256

event Withdrawal:
    src: indexed(address)
    wad: uint256

symbol: public(constant(String[8])) = "CPN"
decimals: public(constant(uint8)) = 18
balanceOf: public(HashMap[address, uint256])
fee_bps: uint256
is_odd: bool


@external
def configure(fee_bps: uint256, is_odd: bool):
    self.fee_bps = fee_bps
    self.is_odd = is_odd


@external
def mint(to: address, amount: uint256):
    self.balanceOf[to] += amount
    log Transfer(sender=empty(address), to=to, value=amount)


@external
def move(sender: address, to: address, amount: uint256):
    fee: uint256 = amount * self.fee_bps // 10_000
    self.balanceOf[sender] -= amount
    self.balanceOf[to] += amount - fee
    self.balanceOf[self] += fee
    if self.is_odd:
        log Moved(sender=sender, to=to, value=amount)
        return
    if fee > 0:
        log Transfer(sender=sender, to=self, value=fee)
    log Transfer(sender=sender, to=to, value=amount - fee)


@external
@payable
def deposit():
    self.balanceOf[msg.sender] += msg.value
    log Deposit(dst=msg.sender, wad=msg.value)


@external
def withdraw(wad: uint256):
    self.balanceOf[msg.sender] -= wad
    raw_call(msg.sender, b"", value=wad)
    log Withdrawal(src=msg.sender, wad=wad)
