import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256

from alembic.script import ScriptDirectory

from indexer.store.database import REVISION
from tests.harness import COMMAND, ROOT
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo

RELEASED = {"0001_schema.sql": "f35bca48b214179c"}


@contextmanager
def following(project):
    chain = Chain(31337, head=100, finality_depth=0)
    Yolo(chain).play(3)
    with Node(chain) as node:
        yield project.follow(chain, node)


def test_the_code_knows_the_newest_migration():
    assert ScriptDirectory(str(ROOT / "migrations")).get_heads() == [REVISION]


def test_no_released_migration_has_been_edited():
    for name, digest in RELEASED.items():
        assert sha256((ROOT / "migrations" / "versions" / name).read_bytes()).hexdigest()[:16] == digest


def test_several_processes_can_migrate_an_empty_database_at_once(new_project):
    project = new_project("template0")
    with following(project), ThreadPoolExecutor() as pool:
        syncs = [
            pool.submit(subprocess.run, [*COMMAND, "--config", project.config, "sync"], capture_output=True)
            for _ in range(3)
        ]
        assert [(sync.result().returncode, sync.result().stderr) for sync in syncs] == [(0, b"")] * 3
    assert project.json("status")["bets"]["verified"] == 3


def test_a_database_from_a_newer_release_is_refused_untouched(project):
    project.sql("UPDATE countroom_version SET version_num = '9999'")
    with following(project):
        result = project.run("sync")
    assert (result.status, "newer release" in result.err) == (2, True)
    assert project.sql("SELECT * FROM countroom_version") == [("9999",)]


def test_a_database_in_other_use_is_refused_untouched(new_project):
    project = new_project("template0")
    project.sql("CREATE TABLE logs (line text)")
    with following(project):
        result = project.run("sync")
    assert (result.status, "other use" in result.err) == (2, True)
    assert project.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("logs",)]
