"""How a BetSwirl bet is placed and settled, whichever the game."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from verifier.casinos.betswirl.bank import Bank, Entry, entry_of
from verifier.rules import (
    BPS,
    NATIVE,
    Amounts,
    Bet,
    Change,
    Game,
    InvalidBetError,
    Option,
    Play,
    Refund,
    Settlement,
    UnknownError,
    Words,
    keccak,
    known,
    on,
    packaged_abi,
    remember,
    require,
    require_between,
    unknown,
)

MAX_HOUSE_EDGE_BPS = 3_500
EDGE_OPTIONS = {
    "house_edge_bps": Option(
        "House edge, bps", "the house edge, up to 3500. 100 is 1%.", range(MAX_HOUSE_EDGE_BPS + 1), "250"
    ),
    "lp_share_bps": Option(
        "LP’s share, bps", "the bankroll's share of the house edge. By default all of it, 10000.", range(BPS + 1)
    ),
}
_NO_AFFILIATE = bytes(20)
_NO_EDGE = "the house edge at its placement is unknown"
_COMMON_ABI = (
    "event CoordinatorSet(address)",
    "event DistributeTokenVRFFees(address indexed, uint256)",
    "event OwnershipTransferRequested(address indexed, address indexed)",
    "event OwnershipTransferred(address indexed, address indexed)",
    "event Paused(address)",
    "event SetChainlinkConfig(uint16, bytes32, address, uint32, bool)",
    "event SetMaxCallGas(uint256, uint256)",
    "event SetMaxColors(uint8, uint8)",
    "event SetRefundTime(uint64, uint64)",
    "event SetVRFCallbackGasBase(address indexed, uint32, uint32)",
    "event SetVRFSubId(address indexed, uint256, uint256)",
    "event Unpaused(address)",
    "function s_vrfCoordinator() returns (address)",
    "function BANK() returns (address)",
    "function bets(uint256) returns (bool, address, address, uint256 id, uint256, uint16 houseEdge)",
    "function getAffiliateHouseEdge(address affiliate, address token) returns (uint16)",
    "function tokens(address) returns (uint16 houseEdge)",
)


def abi_of(kind: str, *getters: str) -> tuple[Any, ...]:
    return (*packaged_abi(f"betswirl.{kind}"), *_COMMON_ABI, *getters)


def house_fee(wagered: int, gross: int, edge_bps: int) -> int:
    """On a win, the stake and the profit are charged apart, and each fee is floored."""
    if gross > wagered:
        return edge_bps * wagered // BPS + edge_bps * (gross - wagered) // BPS
    return edge_bps * gross // BPS


def split_fee(fee: int, rates_bps: Mapping[str, int]) -> dict[str, int]:
    """The bankroll keeps what the other recipients' floored shares leave."""
    shares = {recipient: fee * rate // BPS for recipient, rate in rates_bps.items()}
    return {"lp": fee - sum(shares.values()), **shares}


class BetSwirlGame(Game):
    """A bet takes its edge and table at placement, and its fee split from the Bank's logs before its Roll."""

    books_edge_as_fee = True
    options: ClassVar = {"check_transfers", "coordinator", "max_randomness_fee"}
    accrued_fees = True
    needs_history = False
    choice_name: ClassVar[str]
    token_edges: dict[bytes, tuple[int, int]] = {}
    """Each token's house edge, with the block that set it."""
    affiliate_edges: dict[tuple[bytes, bytes], int] = {}
    first_edges: dict[bytes, int] = {}
    """The block that gave each token its first edge, if that was seen."""

    def setup(self) -> None:
        self.banks = {bank.address: bank for bank in self.followed(Bank)}
        self.only_bank = next(iter(self.banks)) if len(self.banks) == 1 else None
        events = {event.name: event for event in self.events}
        self.listen(events["PlaceBet"], self.place)
        self.listen(events["Roll"], self.roll)

    @remember("SetHouseEdge")
    def set_token_edge(self, token: bytes, previousHouseEdge: int, houseEdge: int) -> Change:
        if not previousHouseEdge:
            self.first_edges.setdefault(token, self.log.block_number)
        self.token_edges[token] = houseEdge, self.log.block_number
        return Change(f"house edge of 0x{token.hex()}", houseEdge, previousHouseEdge)

    @remember("SetAffiliateHouseEdge")
    def set_affiliate_edge(self, token: bytes, affiliate: bytes, previousHouseEdge: int, houseEdge: int) -> Change:
        self.affiliate_edges[token, affiliate] = houseEdge
        return Change(f"house edge of 0x{token.hex()} for affiliate 0x{affiliate.hex()}", houseEdge, previousHouseEdge)

    def place(
        self,
        bet_id: int,
        player: bytes,
        token: bytes,
        stake: int,
        _: int,
        choice: int,
        affiliate: bytes,
        rounds: int,
        *stops: int,
    ) -> Bet:
        """Rules are read now, since a node keeps a block's state for only a few minutes."""
        bet = Bet(bet_id, player, token, stake, rounds, choice=choice, affiliate=affiliate, request_id=bet_id)
        bet.stop_gain, bet.stop_loss = stops[0] or None, stops[1] or None
        bet.edge, bet.table = self._edge(bet_id, token, affiliate), self.table(token, choice)
        bet.pool, bet.rolled_choice, bet.entry, bet.rates_bps = self.only_bank, choice, None, None
        return bet

    def table(self, token: bytes, choice: int) -> Any:
        """Returns the game's own configuration for this bet, such as Keno's number of balls, if it has any."""

    def _edge(self, bet_id: int, token: bytes, affiliate: bytes) -> Any:
        """Returns the bet's house edge: the affiliate's if that is not 0, and otherwise the token's."""
        before_start = self.settings.start_block - 1
        token_edge, since = self.token_edges.get(token, (None, before_start))
        edge = self.affiliate_edges.get((token, affiliate))
        if edge is None and not self._would_have_seen(token, affiliate):
            # This getter falls back on the token's edge, so it holds until that changes.
            is_steady = since < self.log.block_number
            edge = self.read("getAffiliateHouseEdge", affiliate, token, since=since) if is_steady else unknown(_NO_EDGE)
            edge = edge if known(edge) else self._stored_edge(bet_id)
            if not known(edge):
                if not self.is_from_deployment:
                    return unknown(_NO_EDGE)
                edge = None
        edge = edge or (self.read("tokens", token, since=before_start) if token_edge is None else token_edge)
        if known(edge):
            return edge
        return 0 if self.is_from_deployment else self._stored_edge(bet_id)

    def _stored_edge(self, bet_id: int) -> Any:
        """Reads the edge that the contract stored with the bet. This needs no old state, but costs a call a bet."""
        stored = self.constant("bets", bet_id)
        return stored.houseEdge if known(stored) and stored.id == bet_id else unknown(_NO_EDGE)

    def _would_have_seen(self, token: bytes, affiliate: bytes) -> bool:
        """Whether an edge of this affiliate's would be among the logs."""
        if affiliate == _NO_AFFILIATE:
            return True
        if not self.is_gapless:  # A file that holds a token's first edge is taken to hold the later ones.
            return token in self.first_edges
        if self.first_edges.get(token, self.settings.start_block) < self.settings.start_block:
            return True  # The events from before the start are recalled all or none.
        # A bet in a token that no event gave an edge suggests a node that has dropped old logs without saying so.
        return token in self.token_edges and self.is_from_deployment

    def roll(
        self, bet_id: int, player: bytes, token: bytes, wagered: int, choice: int, rolled: list[int], payout: int
    ) -> Settlement:
        bank, entry = self._bank_entry(token)
        terms = {"rolled_choice": choice, "entry": entry, "rates_bps": bank.rates_bps(token) if bank else None}
        settlement = Settlement(
            bet_id, payout=payout, results=rolled, terms=terms, player=player, currency=token, wagered=wagered
        )
        if bank and entry:
            settlement.fees, settlement.pool, settlement.banked = entry.fees, bank.address, entry.amount
            settlement.credited = {"affiliate": entry.affiliate} if entry.affiliate else None
        return settlement

    def _bank_entry(self, token: bytes) -> tuple[Bank | None, Entry | None]:
        """The Bank's logs carry no bet id. A Roll has the last movement before it, unless another Roll has that."""
        earlier = self.earlier()
        for event in earlier:
            bank = self.banks.get(event.log.address)
            if bank and event.name in ("Payout", "CashIn") and event.args.token == token:
                return bank, entry_of(event, earlier)
            if event.name in ("Roll", "Payout", "CashIn"):
                break
        return None, None

    @on("BetRefunded")
    def refund(self, id: int, user: bytes, amount: int) -> Refund:
        return Refund(id, amount, user)

    def check(self, bet: Bet, settlement: Settlement) -> None:
        require(settlement.results is None or settlement.results, "no roll played")
        if known(bet.edge):
            require_between("house edge", bet.edge, 0, MAX_HOUSE_EDGE_BPS)
        if bet.rolled_choice != bet.choice:
            raise InvalidBetError(f"the choice {bet.choice} when placed and {bet.rolled_choice} when rolled")

    def recipients(self, bet: Bet) -> Mapping[str, bytes]:
        return {"affiliate": bet.affiliate}

    def rolls(self, bet: Bet, words: Words) -> Iterator[int]:
        """Each roll's random number."""
        word = words[0]
        return iter([word]) if bet.rounds == 1 else (keccak(word, roll) for roll in range(bet.rounds))

    def amounts(self, bet: Bet, play: Play) -> Amounts:
        wagered, won, entry = play.wagered, play.won, bet.entry
        gross = won
        edge_bps = bet.edge if known(bet.edge) else _nearest_edge(wagered, gross, play.paid or 0)
        if entry and gross > wagered:
            # From the Bank's figures alone, so that the payout under test cannot move its own cap.
            fee_on_stake = edge_bps * wagered // BPS if entry.is_win else 0
            gross = min(gross, wagered + max(entry.new_balance - entry.least_change - fee_on_stake, 0))
        fee = house_fee(wagered, gross, edge_bps)
        profit = gross - wagered
        banked = edge_bps * profit // BPS - profit if won > wagered else fee - profit
        due = Amounts(gross - fee, banked=banked, cap=gross if gross < won else None)

        if not fee:
            due.fees = dict.fromkeys(entry.fees, 0) if entry else {}
        elif bet.rates_bps is not None:
            due.fees = split_fee(fee, bet.rates_bps)
        elif entry:  # The total can still be checked, by taking the other recipients' shares as booked.
            due.fees = entry.fees | {"lp": fee - sum(entry.fees.values()) + entry.fees.get("lp", 0)}
            due.unchecked = "the Bank's fee rates are unknown"
        else:
            due.fees, due.is_unsplit = {"house": fee}, True
        if not entry and play.paid is not None:
            self._doubt_without_bank(bet, play, due)
        return due

    def _doubt_without_bank(self, bet: Bet, play: Play, due: Amounts) -> None:
        if self.is_gapless and any(bank.settings.start_block <= self.log.block_number for bank in self.banks.values()):
            due.unchecked = "the Bank logged nothing for it"
        paid, wagered = play.paid or 0, play.wagered
        # A win that is cut to the bankroll empties it, and pays at least the stake less its fee.
        if (
            wagered - house_fee(wagered, wagered, MAX_HOUSE_EDGE_BPS) <= paid < due.payout - 2 * len(play.prizes)
            and play.won > wagered
        ):
            left = self.stored("getBalance(address) returns (uint256)", bet.currency, at=self.constant("BANK"))
            if not known(left) or left < play.won:
                raise UnknownError("the bankroll may have capped this win, and the Bank's logs are not followed")

    def priced(self, options: Mapping[str, Any], choice: int, table: Any = None) -> Bet:
        others_bps = 0 if options["lp_share_bps"] is None else BPS - options["lp_share_bps"]
        terms: dict[str, Any] = {"edge": options["house_edge_bps"], "rates_bps": {"others": others_bps}, "entry": None}
        bet = Bet(0, NATIVE, NATIVE, 0, choice=choice, table=table, **terms)
        self.prepare(bet)
        bet.stake = (bet.unit or self.unit) * BPS**2  # So that every multiple and fee is whole.
        return bet

    def notes(self, bet: Bet, options: Mapping[str, Any]) -> Sequence[str]:
        supposed = (
            "The Kelly fraction supposes that the bankroll keeps the whole house edge. --lp-share-bps sets its share."
        )
        return [supposed] if options["lp_share_bps"] is None else []

    def describe(self, bet: Bet) -> Mapping[str, Any]:
        terms = {"stop_gain": bet.stop_gain, "stop_loss": bet.stop_loss, self.choice_name: bet.choice}
        return terms | ({"houseEdge": bet.edge} if known(bet.edge) else {})


def _nearest_edge(wagered: int, gross: int, paid: int) -> int:
    """Stands in for an edge that is not known, and raises UnknownError if the verdict would depend on it.

    A loss needs no edge, and a payout that no edge allows is held against the nearest edge.
    """
    if paid > gross or not gross:
        return 0
    if paid < min(gross, wagered) - house_fee(wagered, min(gross, wagered), MAX_HOUSE_EDGE_BPS):
        return MAX_HOUSE_EDGE_BPS
    raise UnknownError(_NO_EDGE)
