"""The least that any indexer must do: fetch the logs and COPY them, undecoded and unchecked.

python -m bench.floor RPC_URL DATABASE_URL FIRST_BLOCK LAST_BLOCK
"""

import gc
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psycopg
import urllib3

BLOCKS_PER_REQUEST = 5_000
IN_FLIGHT = 3
TABLE = """CREATE TABLE logs (block_number bigint, log_index int, block_hash bytea, tx_hash bytea, address bytea,
                              topics bytea, data bytea, PRIMARY KEY (block_number, log_index))"""


class Log(msgspec.Struct, rename="camel", gc=False):
    block_number: str
    log_index: str
    block_hash: str
    transaction_hash: str
    address: str
    topics: list[str]
    data: str


class Reply(msgspec.Struct):
    result: list[Log]


def main(rpc_url: str, database_url: str, first_block: int, last_block: int) -> None:
    http = urllib3.PoolManager(maxsize=IN_FLIGHT)

    def fetch(start: int) -> bytes:
        query = {"fromBlock": hex(start), "toBlock": hex(min(start + BLOCKS_PER_REQUEST - 1, last_block))}
        call = {"jsonrpc": "2.0", "id": 1, "method": "eth_getLogs", "params": [query]}
        return http.request("POST", rpc_url, json=call).data

    gc.disable()
    starts = deque(range(first_block, last_block + 1, BLOCKS_PER_REQUEST))
    with psycopg.connect(database_url, autocommit=True) as connection, ThreadPoolExecutor(IN_FLIGHT) as threads:
        connection.execute(TABLE)
        replies = deque(threads.submit(fetch, starts.popleft()) for _ in range(min(IN_FLIGHT, len(starts))))
        while replies:
            body = replies.popleft().result()
            if starts:
                replies.append(threads.submit(fetch, starts.popleft()))
            store(connection, msgspec.json.decode(body, type=Reply).result)


def store(connection: psycopg.Connection, logs: list[Log]) -> None:
    unhex = bytes.fromhex
    with connection.cursor().copy("COPY logs FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "int4", *["bytea"] * 5])
        for log in logs:
            place = int(log.block_number, 16), int(log.log_index, 16)
            origin = unhex(log.block_hash[2:]), unhex(log.transaction_hash[2:]), unhex(log.address[2:])
            copy.write_row((*place, *origin, unhex("".join(log.topics).replace("0x", "")), unhex(log.data[2:])))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
