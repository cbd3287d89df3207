"""A node's logs as other tools export them."""

import csv


def ethereum_etl(log):
    return {
        "log_index": int(log["logIndex"], 16),
        "transaction_hash": log["transactionHash"],
        "transaction_index": int(log["transactionIndex"], 16),
        "block_hash": log["blockHash"],
        "block_number": int(log["blockNumber"], 16),
        "address": log["address"],
        "data": log["data"],
        "topics": log["topics"],
    }


def cryo(log):
    """With its default columns, among which is no block hash."""
    return {
        "block_number": int(log["blockNumber"], 16),
        "transaction_index": int(log["transactionIndex"], 16),
        "log_index": int(log["logIndex"], 16),
        "transaction_hash": log["transactionHash"],
        "address": log["address"],
        **{f"topic{number}": topic for number, topic in enumerate([*log["topics"], None, None, None, None][:4])},
        "data": log["data"],
        "n_data_bytes": len(log["data"]) // 2 - 1,
        "chain_id": 81457,
    }


def write_csv(file, rows, join=",".join, **dialect):
    """As both tools do: null is an empty cell, and ethereum-etl joins a list with commas."""
    writer = csv.writer(file, **dialect)
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow(join(cell) if isinstance(cell, list) else cell for cell in row.values())
