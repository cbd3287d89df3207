"""What can be wrong, how grave it is, and how it is put into words."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.evm.tokens import Token, plain_text

SEVERITIES = ("info", "warning", "critical")
SEVERITY = {
    "outcome": "critical",
    "multiplier": "critical",
    "fee_total": "critical",
    "fee_split": "critical",
    "rounding": "info",
    "invalid_bet": "critical",
    "stop_rule": "critical",
    "double_settlement": "critical",
    "orphan": "critical",
    "draw": "critical",
    "refund": "critical",
    "transfer": "critical",
    "pool_balance": "critical",
    "insolvent": "critical",
    "timing": "critical",
    "share_price": "critical",
    "rule_error": "warning",
    "admin": "warning",
    "undecodable": "warning",
    "unrecognised": "warning",
    "stuck": "warning",
    "gap": "warning",
    "over_max_bet": "warning",
    "improbable": "warning",
    "rtp_drift": "warning",
}
UNCONFIRMED = "The node has no receipt that could confirm this."


class Fault(Struct):
    """Something that is wrong. Once it is tied to a contract and a log, it is a finding."""

    kind: str
    template: str
    """Completes a sentence that begins with the contract's name. Each {} takes one of `amounts`."""
    amounts: Sequence[int] = ()
    expected: dict[str, int] = {}
    actual: dict[str, int] = {}
    losses: dict[str, int] = {}
    """Who is worse off, and by how much: `pool`, `player`, or a fee's recipient."""
    severity: str | None = None
    """If set, it replaces the usual severity of this kind of fault."""
    caveat: str | None = None
    """A last sentence, which says what the evidence lacks."""

    def message(self, subject: str, token: Token) -> str:
        sentences = [f"{subject} {self.template.format(*token.distinct(self.amounts))}."]
        sentences += [f"The {party} lost {token.short(loss)}." for party, loss in self.losses.items()]
        if self.caveat:
            sentences.append(self.caveat)
        return " ".join(sentences)


def one_line(text: str) -> str:
    """Makes words that a rule wrote safe to store and show."""
    return plain_text(" ".join(text.split()), 300)


def literal(text: str) -> str:
    """Makes words that a rule wrote safe to use in a template."""
    return one_line(text).replace("{", "{{").replace("}", "}}")


def wrong_payout(kind: str, template: str, paid: int, due: int) -> Fault:
    """Returns a fault that names who lost by the payout. The template takes what was paid, and then what was due."""
    losses = {"player" if paid < due else "pool": abs(due - paid)} if paid != due else {}
    return Fault(kind, template, (paid, due), {"payout": due}, {"payout": paid}, losses)
