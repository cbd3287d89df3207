"""The configuration file."""

import os
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from countroom.files.abi_file import read_abi
from countroom.files.rule_file import RuleFiles, UnknownKindError
from countroom.files.source import read_text
from indexer import secrets
from indexer.settings import ChainSettings, HttpUrl, Seconds
from indexer.sync.plan import Plan
from verifier.books.contract import Contract
from verifier.books.wiring import ContractError
from verifier.errors import InputError, require_choice, suggestion
from verifier.rules import Sheet
from verifier.settings import ContractSettings, Table

_COMMON_KEYS = {"chain", "kind", "address", "start_block", "name"}
_ALERT_KEYS = {"webhook": ("url", "secret"), "pagerduty": ("routing_key",), "apprise": ("url",)}
_VARIABLE = re.compile(r"\$\{(\w+)\}")

T = TypeVar("T", bound=Table)


def _secret(text: str) -> str:
    secrets.hide(text)
    return text


def _listen(text: str) -> str:
    if not re.fullmatch(r".+:\d{1,5}", text) or int(text.rpartition(":")[2]) > 65_535:
        raise ValueError('write a host and a port, as in "127.0.0.1:8600"')
    return text


Secret = Annotated[str, AfterValidator(_secret), Field(min_length=1)]


class ServerSettings(Table):
    listen: Annotated[str, AfterValidator(_listen)] = "127.0.0.1:8600"
    public_url: str | None = None
    ops_token: Secret | None = None
    read_token: Secret | None = None
    public_reports: bool = False


class AlertSettings(Table):
    kind: Literal["webhook", "pagerduty", "apprise"]
    url: Secret | None = None
    secret: Secret | None = None
    routing_key: Secret | None = None
    min_severity: Literal["info", "warning", "critical"] = "warning"


class _File(Table):
    database_url: str = Field("embedded", repr=False)
    data_dir: str = ".countroom"
    heartbeat_url: HttpUrl | None = None
    heartbeat_seconds: Seconds = 60
    server: dict[str, Any] = {}
    chains: dict[str, dict[str, Any]] = {}
    contracts: list[dict[str, Any]] = []
    alerts: list[dict[str, Any]] = []


class Config:
    def __init__(
        self, path: Path, *, contracts_only: bool = False, needs_nodes: bool = True, needs_rules: bool = True
    ) -> None:
        """Reads and checks the file.

        With `contracts_only`, only the chains and the contracts are read, so other settings' variables need not be set.
        Without `needs_nodes`, a node whose URL uses a variable that is not set is left out. Without `needs_rules`, so
        are all the contracts, and a rule that does not load is no error.
        """
        self.path, self.needs_nodes, self._needs_rules = path, needs_nodes, needs_rules
        self.rule_files = RuleFiles(path.parent)
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Write one with `countroom init` or `new`, or name it with `--config FILE`."
            )
        text = read_text(path)
        try:
            self._load(_parse(text), contracts_only)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _load(self, document: dict[str, Any], contracts_only: bool) -> None:
        if contracts_only:
            document = {key: value for key, value in document.items() if key in ("chains", "contracts")}
        chain_tables = document["chains"].values() if isinstance(document.get("chains"), dict) else ()
        for table in [each for each in chain_tables if isinstance(each, dict)]:
            if contracts_only:
                table.pop("ws", None)
            is_unset = not set(_VARIABLE.findall(repr([table.get("rpc"), table.get("ws")]))) <= os.environ.keys()
            if not self.needs_nodes and (contracts_only or is_unset):
                table.pop("rpc", None)
                table.pop("ws", None)
        file = validated(_File, expanded(document, ""), "")
        self.database_url = file.database_url
        self.data_dir = self._beside(file.data_dir)
        self.heartbeat_url, self.heartbeat_seconds = file.heartbeat_url, file.heartbeat_seconds
        self.server = validated(ServerSettings, file.server, "server.")
        self.alerts = [_alert(table, f"alerts[{index}].") for index, table in enumerate(file.alerts)]
        chains = {name: chain_settings(name, table) for name, table in file.chains.items()}
        self.plans = self._plans(file, chains) if self._needs_rules else {}

    def _plans(self, file: _File, chains: dict[str, ChainSettings]) -> dict[str, Plan]:
        contracts = [self._contract(table, f"contracts[{n}].", chains) for n, table in enumerate(file.contracts)]
        if not contracts:
            raise InputError("there is no [[contracts]] table, so there is nothing to follow.")
        places: dict[tuple[int, bytes], int] = {}
        for index, contract in enumerate(contracts):
            first = places.setdefault((chains[contract.settings.chain].chain_id, contract.address), index)
            if first != index:
                raise InputError(f"contracts[{index}].address repeats contracts[{first}].address. Remove one.")
        by_chain = {name: [contract for contract in contracts if contract.settings.chain == name] for name in chains}
        try:
            return {name: Plan(name, chains[name], own) for name, own in by_chain.items() if own}
        except ContractError as error:
            raise InputError(f"contracts[{contracts.index(error.contract)}].{error}") from None

    def _beside(self, name: str) -> Path:
        return self.path.parent / Path(name).expanduser()

    def _read(self, reader: Callable[[Path], object], name: object, key: str) -> object:
        try:
            return reader(self._beside(str(name)))
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def _contract(self, table: dict[str, Any], place: str, chains: dict[str, ChainSettings]) -> Contract:
        if "abi" in table:
            table = table | {"abi": self._read(read_abi, table["abi"], f"{place}abi")}
        contract = validated(ContractSettings, table, place)
        try:
            blueprint = self.rule_files.blueprint(contract.kind)
        except UnknownKindError as error:
            raise InputError(f'{place}kind is "{contract.kind}". {error}') from None
        except InputError as error:
            raise InputError(f"{place}kind: {error}") from None
        if contract.chain not in chains:
            raise InputError(
                f'{place}chain is "{contract.chain}", which has no table. {suggestion(contract.chain, chains)}'
            )
        given = contract.model_dump(exclude_defaults=True).keys()
        if unfit := given - _COMMON_KEYS - blueprint.rule.options:
            raise InputError(f"{place}{min(unfit)} does not apply to a contract of kind {contract.kind}. Remove it.")
        for index, rules in enumerate(contract.rules):
            for key in rules.keys() & blueprint.rule.sheets:
                reader = partial(read_sheet, blueprint.rule.sheets[key])
                rules[key] = self._read(reader, rules[key], f"{place}rules[{index}].{key}")
        return Contract.of(contract, blueprint)

    def plan(self, name: str) -> Plan:
        return self.plans[require_choice("chain", name, self.plans)]

    @property
    def public_url(self) -> str:
        return (self.server.public_url or f"http://{self.server.listen.replace('0.0.0.0', 'localhost')}").rstrip("/")


def chain_settings(name: str, table: dict[str, Any]) -> ChainSettings:
    secrets.note_name(name)
    return validated(ChainSettings, table, f"chains.{name}.")


def read_sheet(sheet: Sheet, path: Path) -> object:
    from countroom.files.tables import read_table

    if not (content := sheet.read(read_table(path, sheet.columns))):
        raise InputError(f"{path} has no row below its headings.")
    return content


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, ValueError, RecursionError) as error:
        pasted = " The file has a curly quote or a no-break space: retype it." if re.search("[“”‘’\xa0]", text) else ""
        raise InputError(f"this is not valid TOML: {error}.{pasted}") from None


def expanded(value: Any, place: str) -> Any:
    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"{place[1:]} uses ${{{match[1]}}}, which is not set in the environment.")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {key: expanded(item, f"{place}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, f"{place}[{index}]") for index, item in enumerate(value)]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value


def validated(model: type[T], table: Any, place: str) -> T:
    """The message never repeats a value, which could be a secret."""
    try:
        return model.model_validate(table)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = place + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "extra_forbidden":
        raise InputError(f"{key} is not a setting. {suggestion(str(error['loc'][-1]), model.model_fields)}")
    if error["type"] == "missing":
        raise InputError(f"{key} is missing.")
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    raise InputError(f"{key}: {problem}.")


def _alert(table: dict[str, Any], place: str) -> AlertSettings:
    alert = validated(AlertSettings, table, place)
    for key in _ALERT_KEYS[alert.kind]:
        if getattr(alert, key) is None:
            raise InputError(f"{place}{key} is missing. A receiver of kind {alert.kind} needs it.")
    if alert.url:
        secrets.hide_url(alert.url)
        if alert.kind != "apprise" and not re.match(r"https?://[^/\s]", alert.url):
            raise InputError(f"{place}url must begin with http:// or https://.")
    if alert.secret and not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]{2,}=*", alert.secret):
        raise InputError(f"{place}secret must be whsec_ and base64. Make one: echo whsec_$(openssl rand -base64 24)")
    return alert
