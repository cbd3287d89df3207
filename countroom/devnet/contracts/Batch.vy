# pragma version ~=0.4.3
"""
@notice Makes several calls in one transaction, as a router or a smart account does.
"""

struct Call:
    target: address
    data: Bytes[4096]


@deploy
def __init__():
    pass


@external
def run(calls: DynArray[Call, 8]):
    for call: Call in calls:
        raw_call(call.target, call.data)
