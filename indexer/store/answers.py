"""The one store of what the node has said, other than the followed logs. An answer is replaced only by another."""

from collections.abc import Collection, Iterable, Sequence

from indexer.node.questions import Answer
from indexer.store.database import Connection, fetch_value
from indexer.store.rows import copy_rows
from indexer.store.sql import statements
from verifier.evm.evidence import ALWAYS, Kind, Question
from verifier.evm.logs import MAX_BLOCK

SQL = statements(__file__)
_TABLE = "answers", "int2 text bytea int8 int8 bytea"


def to_questions(connection: Connection, chain: int, questions: Sequence[Question]) -> dict[Question, Answer]:
    scope = {
        "chain": chain,
        "kinds": [str(each.kind) for each in questions],
        "subjects": [each.subject for each in questions],
        "blocks": [each.block_number for each in questions],
        "firsts": [each.block_number if each.since is None else each.since for each in questions],
        "lasts": [MAX_BLOCK if each.since == ALWAYS else each.block_number for each in questions],
    }
    found = {}
    for number, *stored in connection.execute(SQL["to_questions"], scope, binary=True).fetchall():
        question = questions[number - 1]
        found[question] = Answer(question.kind, question.subject, *stored)
    return found


def of_blocks(connection: Connection, chain: int, kind: Kind, subject: bytes, first: int, last: int) -> list[Answer]:
    rows = connection.execute(SQL["of_blocks"], [chain, str(kind), subject, first, last], binary=True)
    return [Answer(kind, subject, *row) for row in rows]


def of_kind(connection: Connection, chain: int, kind: Kind, first: int, last: int) -> list[Answer]:
    return [Answer(kind, *row) for row in connection.execute(SQL["of_kind"], [chain, str(kind), first, last])]


def has_any(connection: Connection, chain: int, kind: Kind, first_block: int, last_block: int) -> bool:
    return bool(fetch_value(connection, SQL["has_any"], [chain, str(kind), first_block, last_block]))


def write(connection: Connection, chain: int, answers: Iterable[Answer], stored_to: int = MAX_BLOCK) -> None:
    """Stores answers. One with data replaces older ones. Nothing is stored yet for blocks after `stored_to`."""
    answers = list(answers)
    replacing = [
        {"chain": chain, "kind": str(e.kind), "subject": e.subject, "first": e.first_block, "last": e.last_block}
        for e in answers
        if e.data is not None and e.first_block <= stored_to
    ]
    if replacing:
        connection.cursor().executemany(SQL["make_room"], replacing)
    copy_rows(
        connection, _TABLE, [(chain, str(e.kind), e.subject, e.first_block, e.last_block, e.data) for e in answers]
    )


def refusals(connection: Connection, chain: int, kinds: Collection[Kind], first: int, last: int) -> list[Question]:
    rows = connection.execute(SQL["refusals"], [chain, list(map(str, kinds)), first, last])
    return [Question(Kind(kind), subject, block) for kind, subject, block in rows]


def forget_refusals(connection: Connection, chain: int, first_block: int, last_block: int) -> None:
    """Forgets refusals, so that the node is asked again. It starts a block early, where a log's state is read too."""
    connection.execute(SQL["forget_refusals"], {"chain": chain, "first": first_block - 1, "last": last_block})
