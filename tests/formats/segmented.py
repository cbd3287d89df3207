"""A sample database whose blocks are not one run: it has a gap, blocks that are still to be read, and a lead.

`python -m tests.formats.segmented COUNTROOM FORMAT` has a release's command make it, and saves the rows and reports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from indexer.store.embedded import EmbeddedPostgres
from tests.formats.history import dump
from tests.harness import free_port, wait_for
from tests.scripted import faults
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo

REPORTS = ("bets", "findings", "fees", "fairness")


class Segmented:
    """Four stretches of play. The second is skipped, and the lead follows the last."""

    def __init__(self):
        self.chain = chain = Chain(finality_depth=3)
        pool = Pool(chain, complete=True)
        pool.deposit(address_of("founder"), 10**24)
        yolo, self.ends = Yolo(chain, 1, pools=[pool]), []
        for blocks_before in 0, 0, 0, 300:
            chain.mine(blocks_before)
            yolo.play(8, fault_rate=0.3)
            pool.steal(10**18)
            chain.mine(5)
            self.ends.append(chain.head)
        self.gap = self.ends[0] + 1, self.ends[1]


def save(command, name):
    history = Segmented()
    with tempfile.TemporaryDirectory() as folder, Node(history.chain) as node:
        server = EmbeddedPostgres(Path(folder))
        try:
            config = write_config(Path(folder) / "countroom.toml", history.chain, node.url, server.url())
            config.write_text(f'{config.read_text()}\n[server]\nlisten = "127.0.0.1:{free_port()}"\n')

            def run(*arguments):
                output = subprocess.check_output(
                    [command, "--config", config, *map(str, arguments), "--json"], cwd=folder
                )
                return json.loads(output)

            run("sync", "--to-block", history.ends[0])
            run("skip", "--from-block", history.gap[0], "--to-block", history.gap[1])
            run("sync", "--to-block", history.ends[2])
            node.hooks.append(faults.publicnode(history.chain.head - 150))
            with subprocess.Popen([command, "--config", config, "run"], cwd=folder) as daemon:
                wait_for(lambda: run("status")["chains"][0]["recent_to_block"] == history.chain.head)
                wait_for(lambda: sum(each["kind"] == "pool_balance" for each in run("findings")) == 3)
                daemon.terminate()
            dump(server.url(), f"{name}-segmented", {report: run(report) for report in ("status", *REPORTS)})
        finally:
            server.close()


if __name__ == "__main__":
    save(*sys.argv[1:])
