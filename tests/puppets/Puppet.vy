# pragma version ~=0.4.3
"""
@notice Calls and logs whatever it is told to, so that it can play any casino, vault, router or wallet.
"""

struct Call:
    target: address
    amount: uint256
    data: Bytes[2048]

struct Operation:
    sender: address
    nonce: uint256
    initCode: Bytes[32]
    callData: Bytes[2048]
    accountGasLimits: bytes32
    preVerificationGas: uint256
    gasFees: bytes32
    paymasterAndData: Bytes[32]
    signature: Bytes[96]

event Wagered:
    id: uint256

held: public(HashMap[address, uint256])
balanceOf: public(HashMap[address, uint256])
asset: public(address)
totalAssets: public(uint256)
totalSupply: public(uint256)
count: uint256


@external
@payable
def __default__():
    pass


@external
@payable
def executeBatch(calls: DynArray[Call, 8]):
    for call: Call in calls:
        raw_call(call.target, call.data, value=call.amount)


@external
@payable
def relay(calls: DynArray[Call, 8]):
    """@notice The same, under a name that no known wallet has."""
    for call: Call in calls:
        raw_call(call.target, call.data, value=call.amount)


@external
def handleOps(operations: DynArray[Operation, 4], beneficiary: address):
    """@notice As ERC-4337's EntryPoint does, it calls itself for each, and goes on if that fails."""
    for operation: Operation in operations:
        inner: Bytes[2180] = abi_encode(operation.sender, operation.callData, method_id=method_id("innerHandleOp(address,bytes)"))
        is_done: bool = raw_call(self, inner, revert_on_failure=False)


@external
def innerHandleOp(wallet: address, data: Bytes[2048]):
    raw_call(wallet, data)


@external
@payable
def wager(side: uint256):
    """@notice A bet whose terms are in its call alone."""
    assert side < 2
    self.count += 1
    log Wagered(id=self.count)


@external
def emit(topics: DynArray[bytes32, 4], data: Bytes[512]):
    if len(topics) == 1:
        raw_log([topics[0]], data)
    elif len(topics) == 3:
        raw_log([topics[0], topics[1], topics[2]], data)
    else:
        raw_log([topics[0], topics[1], topics[2], topics[3]], data)


@external
def hold(holder: address, amount: uint256):
    self.held[holder] = amount


@external
def report(asset: address, assets: uint256, supply: uint256, holder: address, shares: uint256):
    self.asset = asset
    self.totalAssets = assets
    self.totalSupply = supply
    self.balanceOf[holder] = shares
