"""The usual way in Python: web3.py fetches and decodes, and SQLAlchemy inserts into a table for each event.

python -m bench.plain RPC_URL DATABASE_URL FIRST_BLOCK LAST_BLOCK KIND=ADDRESS...
"""

import json
import sys
from collections import defaultdict
from importlib.resources import files
from typing import Any

import sqlalchemy as sa
from web3 import HTTPProvider, Web3

BLOCKS_PER_REQUEST = 5_000
COLUMN_TYPES: dict[str, Any] = {"address": sa.Text, "bool": sa.Boolean, "uint256": sa.Numeric, "int256": sa.Numeric}


def main(rpc_url: str, database_url: str, first_block: int, last_block: int, contracts: dict[str, str]) -> None:
    web3 = Web3(HTTPProvider(rpc_url))
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:", 1))
    metadata = sa.MetaData()
    addresses = [Web3.to_checksum_address(address) for address in contracts.values()]
    events = {}
    for kind, address in zip(contracts, addresses, strict=True):
        abi = json.loads(files("verifier.abis").joinpath(f"{kind}.json").read_text())
        for event in web3.eth.contract(address, abi=abi).all_events():
            events[event.topic] = event, table_for(event.abi, metadata)
    metadata.create_all(engine)

    for start in range(first_block, last_block + 1, BLOCKS_PER_REQUEST):
        end = min(start + BLOCKS_PER_REQUEST - 1, last_block)
        rows = defaultdict(list)
        for log in web3.eth.get_logs({"fromBlock": start, "toBlock": end, "address": addresses}):
            event, table = events[log["topics"][0].to_0x_hex()]
            place = {"block": log["blockNumber"], "log_index": log["logIndex"], "tx_hash": log["transactionHash"]}
            rows[table].append({**place, **event.process_log(log)["args"]})
        with engine.begin() as connection:
            for table, batch in rows.items():
                connection.execute(table.insert(), batch)


def table_for(event: Any, metadata: sa.MetaData) -> sa.Table:
    def column(name: str, abi_type: str) -> sa.Column[Any]:
        scalar = COLUMN_TYPES[abi_type.removesuffix("[]")]
        return sa.Column(name, sa.ARRAY(scalar) if abi_type.endswith("[]") else scalar)

    return sa.Table(
        event["name"],
        metadata,
        sa.Column("block", sa.BigInteger, primary_key=True),
        sa.Column("log_index", sa.Integer, primary_key=True),
        sa.Column("tx_hash", sa.LargeBinary),
        *(column(item["name"], item["type"]) for item in event["inputs"]),
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), dict(pair.split("=") for pair in sys.argv[5:]))
