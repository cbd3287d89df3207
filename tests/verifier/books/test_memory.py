"""The running state comes back from its checkpoints as it was."""

from verifier.books.memory import Memory


def test_a_removed_key_stays_removed_however_many_are_added_after_it():
    memory = Memory()
    memory.put(b"gain", 5)
    stored = memory.checkpoint().entries
    memory.remove([b"gain"])
    for number in range(9):
        memory.put(bytes([number]), number)
    checkpoint = memory.checkpoint()
    stored = checkpoint.entries if checkpoint.is_whole else stored | checkpoint.entries
    assert set(stored) == {bytes([number]) for number in range(9)}
