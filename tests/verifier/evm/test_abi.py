"""The compiled decoder, against eth-abi."""

import eth_abi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verifier.evm.decoding import UndecodableError, decoder, general_decoder
from verifier.evm.signatures import parse_signature

WORDS = {
    "uint8": st.integers(0, 255),
    "uint256": st.integers(0, 2**256 - 1),
    "int16": st.integers(-(2**15), 2**15 - 1),
    "int256": st.integers(-(2**255), 2**255 - 1),
    "bool": st.booleans(),
    "address": st.binary(min_size=20, max_size=20),
    "bytes32": st.binary(min_size=32, max_size=32),
}
VALUES = WORDS | {f"{name}[]": st.lists(WORDS[name], max_size=4) for name in ("uint8", "uint256", "bool")}


@st.composite
def events(draw):
    """An event, its values, and its topics and data as eth-abi encodes them."""
    types = draw(st.lists(st.sampled_from(sorted(VALUES)), max_size=6))
    inputs = [{"name": "", "type": name, "indexed": name in WORDS and draw(st.booleans())} for name in types]
    values = [draw(VALUES[name]) for name in types]

    def encoded(indexed):
        chosen = [
            (each["type"], value) for each, value in zip(inputs, values, strict=True) if each["indexed"] == indexed
        ]
        return eth_abi.encode([name for name, _ in chosen], [value for _, value in chosen])

    return inputs, values, bytes(32) + encoded(True), encoded(False)


def outcome(decode, topics, data):
    try:
        return list(decode(topics, data))
    except UndecodableError:
        return "undecodable"


@given(events())
def test_it_decodes_what_eth_abi_encodes(case):
    event, values, topics, data = case
    assert outcome(decoder(event), topics, data) == values


@settings(max_examples=400)
@given(events(), st.data())
def test_it_agrees_with_eth_abi_on_damaged_logs(case, data):
    event, _, *parts = case
    which = data.draw(st.integers(0, 1))
    at = data.draw(st.integers(0, len(parts[which])))
    patch = data.draw(st.binary(max_size=33))
    parts[which] = parts[which][:at] + patch + parts[which][at + data.draw(st.sampled_from([len(patch), 0, 10**6])) :]
    assert outcome(decoder(event), *parts) == outcome(general_decoder(event), *parts)


@pytest.mark.parametrize("make", [decoder, general_decoder])
@pytest.mark.parametrize("words", [[32, 2**255, 1], [32, 2, 1], [32, 1, 1, 0], [2**200, 0], [64, 0, 0], []])
def test_an_array_that_is_not_what_it_claims_is_undecodable(make, words):
    event = [{"name": "a", "type": "uint256[]"}]
    assert outcome(make(event), bytes(32), b"".join(word.to_bytes(32) for word in words)) == "undecodable"


def test_other_shapes_go_through_eth_abi():
    pair = {"type": "tuple", "components": [{"type": "address"}, {"type": "uint8[2]"}]}
    event = [{"type": "string", "indexed": True}, {"type": "string"}, pair]
    data = eth_abi.encode(["bytes", "(address,uint8[2])"], [b"\xff", (b"a" * 20, [1, 2])])
    assert outcome(decoder(event), bytes(32) + b"h" * 32, data) == [b"h" * 32, b"\xff", (b"a" * 20, [1, 2])]


@pytest.mark.parametrize("make", [decoder, general_decoder])
def test_a_struct_gives_its_fields_by_name(make):
    event = parse_signature(
        "event E(uint8 indexed id, (address from, int8[2] odds, (bool won) last) terms, uint8[] rolls)"
    )
    data = eth_abi.encode(["(address,int8[2],(bool))", "uint8[]"], [(b"a" * 20, [-1, 2], (True,)), [7]])
    number, terms, rolls = make(event["inputs"])(bytes(32) + (9).to_bytes(32), data)
    assert (number, terms.from_, terms.odds, terms.last.won, rolls) == (9, b"a" * 20, [-1, 2], 1, [7])
