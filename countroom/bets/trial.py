"""The verdict on a chain's recent bets, with no database: the loop in which a rule is written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import asdict

from countroom.bets.explain import explanation
from countroom.bets.verify import Report
from countroom.bets.working import closed_bet, dues_of
from countroom.config import chain_settings
from countroom.node_plan import given_node
from countroom.reports.shapes import Json, derived_finding, verdict_fields
from indexer.node.client import Node
from indexer.node.survey import chain_id_of
from indexer.sync.plan import Plan
from indexer.sync.recent import Recent, check_recent
from verifier.books.suspicion import FIRST_BETS, RULE_IS_SUSPECT, suspect_checks
from verifier.errors import InputError
from verifier.evm.addresses import checksummed, to_hex

WORKINGS_SHOWN = 3


@dataclass
class Trial(Report):
    chains: list[Json] = field(default_factory=list)
    workings: list[Json] = field(default_factory=list)
    """These are the workings of the first bets that differ, as `explain` gives them."""
    absent: list[str] = field(default_factory=list)
    """These are the configured addresses that hold no contract."""


def try_rules(plans: Sequence[Plan], block_count: int | None) -> Trial:
    trial = Trial()
    for plan in plans:
        with Node(plan.name, plan.settings) as node:
            recent = check_recent(plan, node, block_count)
            _add(trial, plan.name, recent)
            _note_unchecked_contracts(trial, plan, node, recent)
    if not any(trial.bets.values()) and not trial.findings:
        blocks = ", ".join(
            f"blocks {min(c['from_block'], c['to_block'])} to {c['to_block']} of {c['name']}" for c in trial.chains
        )
        lines = [f"No bet was recognised in {blocks}. Logs read: {trial.logs:,}."]
        lines += [f"  {count:,} {reason}" for reason, count in trial.ignored.most_common()]
        advice = "Check the rule's events." if trial.logs else "Check the address, or go further back with --last."
        raise InputError("\n".join([*lines, *trial.notes, advice]))
    trial.note_unsplit_fees()
    return trial


def moved_to(url: str, plans: Sequence[Plan]) -> Plan:
    """Returns a plan that follows the same contracts on this node's chain, whatever its id, from block 0."""
    settings = chain_settings(
        plans[0].name, plans[0].settings.model_dump() | given_node([url], None) | {"end_block": None}
    )
    settings.chain_id = chain_id_of(settings)
    contracts = {each.address: each.starting_at(0) for plan in reversed(plans) for each in plan.contracts}
    return Plan(plans[0].name, settings, list(contracts.values()))


def _note_unchecked_contracts(trial: Trial, plan: Plan, node: Node, recent: Recent) -> None:
    """Names each contract of which nothing was checked, since the others' bets would hide that."""
    with_bets = {each.contract for each in recent.batch.rows}
    with_bets |= {each.contract.address for each in recent.deriver.open_bets()}
    for address, contract in plan.followed.items():
        if address in with_bets:
            continue
        name = f"{contract.title} at {checksummed(address)}"
        if node.lacks_contract(address):
            trial.absent.append(to_hex(address))
            trial.notes.append(f"There is no contract for {name} on {plan.name}.")
        elif contract.settings.start_block > recent.last_block:
            trial.notes.append(f"{name} has a start_block beyond block {recent.last_block}.")
        elif not contract.blueprint.is_pool:
            trial.notes.append(f"{name} had no bets in these blocks.")


def _add(trial: Trial, chain: str, recent: Recent) -> None:
    deriver, batch = recent.deriver, recent.batch
    blocks = {"from_block": recent.first_block, "to_block": recent.last_block}
    cost = round(recent.calls / len(batch.rows), 2) if batch.rows else None
    trial.chains.append({"name": chain, **blocks, "calls_per_bet": cost})
    trial.logs += recent.log_count
    trial.count(batch)
    trial.count_open(deriver)
    findings = sorted(batch.findings, key=lambda each: (each.block_number, each.log_index))
    trial.findings += [derived_finding(chain, each) for each in findings]
    for bet in batch.bets:
        row = bet.row
        if row.status in ("verified", "partial", "mismatched"):
            reasons = verdict_fields(asdict(row))["unchecked"]
            trial.unchecked.update(
                f"the {check} unchecked, as {reasons[check]}" for check in reasons.keys() - {"amounts"}
            )
        if row.status == "mismatched" and len(trial.workings) < WORKINGS_SHOWN:
            faults = [*bet.verdict.faults, *(fault for due in dues_of(batch, bet) for fault in due.check.faults)]
            own = [
                derived_finding(chain, f)
                for f in findings
                if f.fault in faults and f.tx_hash in (row.tx_hash, bet.placement and bet.placement.log.tx_hash)
            ]
            trial.workings.append(
                explanation(row.tx_hash, chain, [closed_bet(deriver, batch, bet)], own, indexed=False)
            )
    for address, game in deriver.games.items():
        judged = [
            row for row in batch.rows if row.contract == address and row.status not in ("refunded", "unverifiable")
        ]
        if suspect_checks([(row.draw_ok, row.amounts_ok, row.paid) for row in judged[:FIRST_BETS]]):
            trial.notes.append(f"{game.contract.title}: {RULE_IS_SUSPECT}")
