"""The random moves of liquidity providers, and the yield that their pool earns."""

from random import Random

from countroom.devnet.casino import Casino


def move(casino: Casino, random: Random) -> None:
    """Makes one move. Its size comes from the last block's balances, so a block has room for only one."""
    currency = random.choice(list(casino.pools))
    lp, other_lp = random.sample(casino.lps, 2)
    assets = casino.bankrolls[currency] * random.randint(1, 20) // 1_000
    shares = casino.shares(lp, currency) * random.randint(1, 10) // 100
    action = random.choice(["deposit", "deposit for another", "withdraw", "redeem", "transfer", "yield"])

    if action == "yield":
        # Only the token earns yield and only ether is stolen, so that neither can hide the other.
        casino.donate(casino.token.address, casino.bankrolls[casino.token.address] // random.randint(20_000, 100_000))
    elif action == "deposit for another":
        casino.deposit(other_lp, currency, assets, owner=lp)
    elif action == "deposit" or shares == 0:
        casino.deposit(lp, currency, assets)
    elif action == "withdraw":
        casino.withdraw(lp, currency, casino.pools[currency].read("convertToAssets", shares))
    elif action == "redeem":
        casino.redeem(lp, currency, shares)
    else:
        casino.transfer_shares(lp, currency, shares, to=other_lp)
