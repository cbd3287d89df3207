"""An honest recording that can be edited, and the node and the configuration through which countroom sees it."""

import copy
import json
import re
import shutil
from functools import cache
from hashlib import sha256

from eth_abi.abi import decode, encode

from countroom import toml
from tests.harness import ROOT
from tests.recordings.replay import Replay, RpcError, value_at
from tests.recordings.tampering import calls_in, shift_balance
from tests.scripted.abi import ZERO_ADDRESS, signature_hash

NAMES = ["yolo", "betswirl", "vault777", "overtime", "clawdice", "dice2win", "monadflip", "basedkeno"]
WITH_ACCOUNTS = ["arcade", "tote"]
WITH_SHARED_KEYS = ["yolo", "vault777", "overtime"]
TRANSFER = signature_hash("Transfer(address,address,uint256)")


@cache
def _text(name):
    return json.dumps(Replay(name).data)


class History(Replay):
    def __init__(self, name):
        self.name = name
        self.use(json.loads(_text(name)))
        self.state_blocks, self.has_traces = None, True
        self.oldest_logs, self.lost_blocks, self.finds_transactions = 0, range(0), True
        self.events = dict(_event(each) for abi in self.data["abi"].values() for each in abi if _is_plain_event(each))
        """By topic: the event's name, and its fields' names, types and whether each is indexed."""
        self.contracts = self._contracts()
        self.house = set(re.findall(r"(?:address|bank|core|pool|vault) = \"(0x\w{40})\"", self.contracts))
        self.games = {self.data["addresses"][bet["game"]] for bet in self.bets}

    @property
    def bets(self):
        return self.data["truth"]["bets"]

    def block_of(self, tx):
        return int(self.data["receipts"][tx]["blockNumber"], 16)

    def result(self, method, params):
        if method == "eth_getLogs":
            first, last = (
                self.number(params[0].get("blockHash") or params[0][end]) for end in ("fromBlock", "toBlock")
            )
            if first < self.oldest_logs or (first < self.lost_blocks.stop and last >= self.lost_blocks.start):
                raise RpcError(-32000, "history has been pruned")
        if method in ("eth_getTransactionReceipt", "eth_getBlockReceipts") and not self.finds_transactions:
            return None
        return super().result(method, params)

    # The configuration.

    def _contracts(self):
        """Its `[[contracts]]` tables. Every game on each pool is followed, so the pools are complete."""
        if self.name == "yolo":
            return "[[contracts]]" + self.data["contracts"].replace('"devnet"', '"local"')
        if self.name == "betswirl":
            tables = []
            for name in "Bank", "CoinToss", "Weighted":
                address = self.data["addresses"][name]
                entry = {"chain": "local", "kind": f"betswirl.{name.lower()}", "address": address}
                entry["start_block"] = self.data["deployed"][address]
                tables.append(toml.table("[[contracts]]", entry | ({"complete": True} if name == "Bank" else {})))
            return "".join(tables)
        text = (ROOT / "examples" / self.name / "countroom.toml").read_text()
        return text[text.index("[[contracts]]") :].replace("currencies =", "complete = true\ncurrencies =")

    def configure(self, project, url, start_block=None):
        if (folder := ROOT / "examples" / self.name).exists():
            shutil.copytree(folder, project.folder, dirs_exist_ok=True)
        contracts = self.contracts
        if start_block:
            contracts = re.sub(
                r"start_block = (\d+)", lambda at: f"start_block = {max(int(at[1]), start_block)}", contracts
            )
        chain = toml.table("[chains.local]", {"chain_id": 31337, "rpc": url})
        project.config.write_text(f"database_url = {toml.value(project.database_url)}\n{chain}\n{contracts}")

    # Logs.

    def logs_of(self, tx):
        return self.data["receipts"][tx]["logs"]

    def game_logs(self, tx):
        return [log for log in self.logs_of(tx) if log["address"] in self.games and log["topics"][0] in self.events]

    def name_of(self, log):
        return self.events[log["topics"][0]][0]

    def fields(self, log):
        inputs, topics = self.events[log["topics"][0]][1], iter(log["topics"][1:])
        plain = iter(decode([kind for _, kind, is_indexed in inputs if not is_indexed], bytes.fromhex(log["data"][2:])))
        return {
            name: decode([kind], bytes.fromhex(next(topics)[2:]))[0] if is_indexed else next(plain)
            for name, kind, is_indexed in inputs
        }

    def rewrite(self, log, **changes):
        inputs, fields = self.events[log["topics"][0]][1], self.fields(log) | changes
        log["topics"][1:] = [
            "0x" + encode([kind], [fields[name]]).hex() for name, kind, is_indexed in inputs if is_indexed
        ]
        plain = [(kind, fields[name]) for name, kind, is_indexed in inputs if not is_indexed]
        log["data"] = "0x" + encode(*zip(*plain, strict=True)).hex() if plain else "0x"

    def renumber(self, tx):
        logs = [log for each in self.hashes(self.block_of(tx)) for log in self.logs_of(each)]
        for index, log in enumerate(logs):
            log["logIndex"] = hex(index)

    # Payments.

    def payments(self, tx, currency):
        """Between the house and others."""
        if currency == ZERO_ADDRESS:
            calls = [
                call for call in calls_in(self.data["traces"][tx]) if call["type"] == "CALL" and not call.get("error")
            ]
            found = [CoinPayment(self, tx, call) for call in calls]
        else:
            logs = [log for log in self.logs_of(tx) if log["address"] == currency and log["topics"][0] == TRANSFER]
            found = [TokenPayment(self, tx, log) for log in logs]
        return [each for each in found if each.amount and (each.sender in self.house) != (each.receiver in self.house)]

    def pay(self, tx, currency, sender, receiver, amount):
        if currency == ZERO_ADDRESS:
            call = {"type": "CALL", "from": sender, "to": receiver, "value": "0x0"}
            self.data["traces"][tx].setdefault("calls", []).append(call)
            CoinPayment(self, tx, call).change(amount=amount)
            return
        receipt = self.data["receipts"][tx]
        place = {name: receipt[name] for name in ("blockNumber", "blockHash", "transactionHash", "transactionIndex")}
        topics = [TRANSFER, _word(sender), _word(receiver)]
        receipt["logs"].append(place | {"address": currency, "topics": topics, "data": f"0x{amount:064x}"})
        self.renumber(tx)

    def cover_overdrafts(self):
        """No chain lets an address pay more of the coin than it holds, so one that now does had more from the start."""
        for address, changes in self.data["balances"].items():
            if (lowest := min(int(balance, 16) for _, balance in changes)) < 0:
                shift_balance(self, address, 0, -lowest)

    # Transactions.

    def repeat(self, tx, replacing=None):
        """Puts a copy just after it, with its payments. `replacing` maps texts to others. Returns the copy's hash."""
        new = "0x" + sha256(f"again {tx}".encode()).hexdigest()
        for table in "transactions", "receipts", "traces":
            text = json.dumps(self.data[table][tx]).replace(tx, new)
            for old, other in (replacing or {}).items():
                text = text.replace(old, other)
            self.data[table][new] = json.loads(text)
        block = self.block_of(tx)
        hashes = self.data["blocks"][block]["transactions"]
        hashes.insert(hashes.index(tx) + 1, new)
        self.renumber(tx)
        for call in calls_in(self.data["traces"][new]):
            if call["type"] == "CALL" and not call.get("error") and (value := int(call.get("value") or "0x0", 16)):
                shift_balance(self, call["from"], block, -value)
                shift_balance(self, call["to"], block, value)
        return new

    def share_keys(self):
        """Makes bets that are open together have one key. It costs nobody anything."""
        if self.name == "overtime":
            for log in (log for tx in self.data["receipts"] for log in self.game_logs(tx)):
                if "betId" in self.fields(log):
                    self.rewrite(log, betId=7)
            return
        kept, *merged = sorted({bet["player"] for bet in self.bets})
        balances = [self.data["balances"].pop(each, []) for each in (kept, *merged)]
        text = json.dumps(self.data)
        for player in merged:
            text = text.replace(player[2:], kept[2:])
        self.data = json.loads(text)
        blocks = sorted({block for changes in balances for block, _ in changes})
        sums = [sum(int(value_at(changes, block) or "0x0", 16) for changes in balances) for block in blocks]
        self.data["balances"][kept] = [[block, hex(total)] for block, total in zip(blocks, sums, strict=True)]


class TokenPayment:
    def __init__(self, history, tx, log):
        self._log, self.tx = log, tx
        self.sender, self.receiver = ("0x" + topic[-40:] for topic in log["topics"][1:3])
        self.amount = int(log["data"], 16)

    def change(self, amount=None, receiver=None):
        self._log["data"] = f"0x{self.amount if amount is None else amount:064x}"
        self._log["topics"][2] = _word(receiver or self.receiver)


class CoinPayment:
    def __init__(self, history, tx, call):
        self._history, self._call, self.tx = history, call, tx
        self.sender, self.receiver, self.amount = call["from"], call["to"], int(call.get("value") or "0x0", 16)

    def change(self, amount=None, receiver=None):
        history, call, block = self._history, self._call, self._history.block_of(self.tx)
        amount, receiver = self.amount if amount is None else amount, receiver or self.receiver
        for address, change in (self.sender, self.amount - amount), (self.receiver, -self.amount), (receiver, amount):
            shift_balance(history, address, block, change)
        if call is not history.data["traces"][self.tx]:
            call |= {"to": receiver, "value": hex(amount)}
            return
        # The transaction's own value must go where its call does, so the rest is sent on from there.
        call["value"] = history.data["transactions"][self.tx]["value"] = hex(amount)
        if receiver != self.receiver:
            call.setdefault("calls", []).append(copy.copy(call) | {"from": self.receiver, "to": receiver, "calls": []})


def _word(address):
    return "0x" + address[2:].rjust(64, "0")


def _is_plain_event(declaration):
    return declaration.startswith("event ") and declaration.count("(") == 1 and not declaration.endswith("()")


def _event(declaration):
    name, _, rest = declaration.removeprefix("event ")[:-1].partition("(")
    inputs = [(words[-1], words[0], "indexed" in words) for words in map(str.split, rest.split(","))]
    return signature_hash(f"{name}({','.join(kind for _, kind, _ in inputs)})"), (name, inputs)
