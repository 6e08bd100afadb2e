import itertools
import pickle

import numpy as np
import pytest

from occamjax import codes


def test_a_code_round_trips_and_survives_pickling():
    code = codes.PrefixCode({"a": "0", None: "10", (1, 2): "111"})
    assert code.encode([None, "a", (1, 2)]) == "100111"
    assert code.decode("100111") == [None, "a", (1, 2)]
    assert code.decode("") == []
    assert code.lengths == {"a": 1, None: 2, (1, 2): 3}
    assert {code} == {pickle.loads(pickle.dumps(code))}
    with pytest.raises(ValueError, match="'z' has no word"):
        code.encode("az")


@pytest.mark.parametrize(
    ("bits", "position", "problem"),
    [("011", 1, "truncated"), ("1", 0, "truncated"), ("0101100", 3, "no word"), ("01 0", 2, "not 0 or 1")],
)
def test_a_bad_message_is_reported_with_its_position(bits, position, problem):
    with pytest.raises(codes.DecodeError, match=f"position {position}: .*{problem}") as caught:
        codes.PrefixCode(["0", "10", "111"]).decode(bits)
    assert pickle.loads(pickle.dumps(caught.value)).position == position


@pytest.mark.parametrize(
    ("words", "error", "message"),
    [
        ([], ValueError, "empty"),
        ([""], ValueError, "empty word"),
        (["0", "1", "01"], ValueError, "'0' begins '01'"),
        (["1", "1"], ValueError, "prefix-free"),
        (["02"], ValueError, "only the characters"),
        ([1], TypeError, "string"),
        ("01", TypeError, "one string"),
    ],
)
def test_bad_words_are_refused(words, error, message):
    with pytest.raises(error, match=message):
        codes.PrefixCode(words)


def has_two_readings(words, longest=15):
    messages = [[""]]
    for size in range(1, longest):
        messages.append([m + word for word in words if len(word) <= size for m in messages[size - len(word)]])
        if len(set(messages[-1])) < len(messages[-1]):
            return True
    return False


def test_decodability_and_prefix_freeness_agree_with_brute_force():
    pool = ["".join(bits) for size in (1, 2, 3) for bits in itertools.product("01", repeat=size)]
    for size in (2, 3, 4):
        for words in itertools.combinations(pool, size):
            decodable = codes.is_uniquely_decodable(words)
            assert decodable != has_two_readings(words), words
            assert not decodable or codes.kraft_sum([len(word) for word in words]) <= 1
            clash = any(a.startswith(b) for a, b in itertools.permutations(words, 2))
            assert codes.is_prefix_free(words) != clash


def test_repeated_and_empty_words_are_not_decodable():
    assert not codes.is_uniquely_decodable({"a": "1", "b": "1"})
    assert not codes.is_uniquely_decodable([""])


def test_any_bits_decode_to_what_encodes_them_or_fail_after_whole_words():
    rng = np.random.default_rng(0)
    code = codes.PrefixCode(["001", "01", "1000", "101", "110"])
    for _ in range(1000):
        bits = "".join(rng.choice(["0", "1"], rng.integers(12)))
        try:
            assert code.encode(code.decode(bits)) == bits
        except codes.DecodeError as error:
            good, rest = bits[: error.position], bits[error.position :]
            assert code.encode(code.decode(good)) == good
            assert not rest.startswith(tuple(code.words.values()))
            assert ("truncated" in str(error)) == any(word.startswith(rest) for word in code.words.values())
