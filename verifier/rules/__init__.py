"""What a rule is written with. Users import it as `countroom.rules`, and docs/rules.md is its reference."""

from verifier.errors import InputError, suggestion
from verifier.evm.abi import Abi, Event
from verifier.evm.addresses import parse_address as address
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE, Token
from verifier.odds.offer import kelly_fraction
from verifier.rules.context import Emitted
from verifier.rules.encoding import abi_decode, abi_encode, encode_packed, keccak256
from verifier.rules.game import Chances, Game
from verifier.rules.offline import Calculator, Option, Row, RowFault, Sheet
from verifier.rules.oracles import Delivery, Oracle, Request, oracle
from verifier.rules.payments import MINT, Account, Payment
from verifier.rules.pool import Balance, Deposit, Expense, Loan, Owner, Pool, Reward, Shares, Withdrawal
from verifier.rules.providers.chainlink import chainlink
from verifier.rules.providers.pyth import pyth
from verifier.rules.randomness import Words, arb_block_hash, block_hash, commit_reveal, keccak, public_since
from verifier.rules.records import (
    BPS,
    Amounts,
    Bet,
    Change,
    Claim,
    FeesAccrued,
    FeesPaid,
    Forfeit,
    Outcome,
    Play,
    Refund,
    Settlement,
    Turn,
)
from verifier.rules.rule import Rule, on, packaged_abi, remember
from verifier.rules.unknowns import (
    InvalidBetError,
    Unknown,
    UnknownError,
    known,
    require,
    require_between,
    todo,
    unknown,
)

__all__ = [
    "BPS",
    "MINT",
    "NATIVE",
    "Abi",
    "Account",
    "Amounts",
    "Balance",
    "Bet",
    "Calculator",
    "Chances",
    "Change",
    "Claim",
    "Delivery",
    "Deposit",
    "Emitted",
    "Event",
    "Expense",
    "FeesAccrued",
    "FeesPaid",
    "Forfeit",
    "Game",
    "InputError",
    "InvalidBetError",
    "Loan",
    "Log",
    "Option",
    "Oracle",
    "Outcome",
    "Owner",
    "Payment",
    "Play",
    "Pool",
    "Refund",
    "Request",
    "Reward",
    "Row",
    "RowFault",
    "Rule",
    "Settlement",
    "Shares",
    "Sheet",
    "Token",
    "Turn",
    "Unknown",
    "UnknownError",
    "Withdrawal",
    "Words",
    "abi_decode",
    "abi_encode",
    "address",
    "arb_block_hash",
    "block_hash",
    "chainlink",
    "commit_reveal",
    "encode_packed",
    "keccak",
    "keccak256",
    "kelly_fraction",
    "known",
    "on",
    "oracle",
    "packaged_abi",
    "public_since",
    "pyth",
    "remember",
    "require",
    "require_between",
    "suggestion",
    "todo",
    "unknown",
]
