"""Enters a configuration's contracts in the database, once the node shows that they are what it says."""

from indexer.node.client import Node
from indexer.node.refusals import Cause, RefusalError
from indexer.store import chain
from indexer.store.database import Connection
from indexer.sync.plan import Plan
from indexer.threads import in_background
from verifier.books.contract import Contract
from verifier.errors import InputError
from verifier.evm.abi import function
from verifier.evm.addresses import checksummed, to_hex
from verifier.rules import Pool


def register(connection: Connection, plan: Plan, node: Node) -> None:
    def vet(contract: Contract) -> None:
        if node.lacks_contract(contract.address):
            where = f"{checksummed(contract.address)} on {plan.name}"
            raise InputError(f"There is no contract at {where}. Check its address and chain.")
        require_getters(contract, node)

    known = chain.stored_addresses(connection, plan.name)
    for check in [in_background(vet, each) for address, each in plan.followed.items() if address not in known]:
        check.result()
    chain.register(connection, plan.name, plan.settings, plan.followed.values(), plan.rules_hash, plan.text_hash)


def require_getters(contract: Contract, node: Node) -> None:
    rule, address = contract.blueprint.rule, contract.address
    signatures = rule.required_getters if issubclass(rule, Pool) else ()
    missing = [each for each in signatures if _lacks(node, address, each)]
    if missing and node.code(address, None):
        raise InputError(
            f"The contract at {checksummed(address)} is no {contract.settings.kind} pool: it lacks "
            f"{', '.join(missing)}. Check its address, or write a Pool rule for it."
        )


def _lacks(node: Node, address: bytes, signature: str) -> bool:
    """Says whether the contract lacks this getter. Only a revert or an empty reply shows that."""
    arguments = [] if signature.endswith("()") else [address]
    params = [{"to": to_hex(address), "data": to_hex(function(signature).call_data(*arguments))}, "latest"]
    try:
        reply = node.ask(
            lambda endpoint: endpoint.call("eth_call", params, str),
            pass_on=(Cause.REVERTED, Cause.NO_HISTORY, Cause.UNSUPPORTED),
            doubt=(Cause.OTHER, Cause.UNKNOWN_BLOCK),
        )
    except RefusalError as refusal:
        return refusal.cause is Cause.REVERTED
    return reply == "0x"
