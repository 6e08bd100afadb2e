from fractions import Fraction

import numpy as np
import pytest

from occamjax import codes

LARGE = [2**power + step for power in (29, 53, 64, 1100) for step in (-1, 0, 1)]


@pytest.mark.parametrize(
    ("code", "symbols"),
    [
        (codes.FixedLength(5), list(range(32))),
        (codes.Unary(), list(range(1, 40))),
        (codes.EliasGamma(), [*range(1, 70), *LARGE]),
        (codes.EliasDelta(), [*range(1, 70), *LARGE]),
        (codes.ByteStrings(), [b"", b"\0", b"\0\0", b"\xff", bytes(range(40))]),
    ],
)
def test_codes_round_trip_and_notice_every_truncation(code, symbols):
    assert code.decode(code.encode(symbols)) == symbols
    assert codes.is_prefix_free(map(code.word, symbols))
    lead = code.word(symbols[1])
    for symbol in symbols:
        word = code.word(symbol)
        assert len(word) == code.length(symbol)
        for cut in range(1, len(word)):
            with pytest.raises(codes.DecodeError) as caught:
                code.decode(lead + word[:cut])
            assert caught.value.position == len(lead)


def test_known_words_and_lengths():
    assert codes.EliasGamma().length(8) == 7
    assert codes.EliasGamma().length(2**53 - 1) == 105
    assert codes.EliasGamma().encode(np.array([1, 2, 5])) == "1" + "010" + "00101"
    assert codes.EliasDelta().encode([1, 2, 17]) == "1" + "0100" + "001010001"
    assert codes.Unary().word(3) == codes.FixedLength(3).word(1) == "001"


def test_a_huge_announced_size_is_only_a_truncation():
    for code in (codes.EliasDelta(), codes.ByteStrings()):
        with pytest.raises(codes.DecodeError, match="truncated"):
            code.decode("0" * 100 + "1" * 101)


def test_all_byte_strings_together_obey_kraft():
    total = sum(Fraction(256**size, 2 ** codes.self_delimiting_length(bytes(size))) for size in range(1023))
    # Sizes plus 1 have 1 to 10 binary digits, and these widths have gamma words of 1, 3, 5 and 7 bits.
    assert total == 1 / 2 + 2 / 8 + 4 / 32 + 3 / 128
    assert codes.self_delimiting_length(memoryview(np.zeros(4))) == codes.self_delimiting_length(bytes(32))


@pytest.mark.parametrize(
    ("call", "value", "error"),
    [
        (codes.FixedLength, 0, ValueError),
        (codes.FixedLength(3).word, 8, ValueError),
        (codes.FixedLength(3).word, -1, ValueError),
        (codes.Unary().word, 0, ValueError),
        (codes.EliasDelta().length, 0, ValueError),
        (codes.EliasGamma().word, 2.0, TypeError),
        (codes.EliasGamma().decode, b"1", TypeError),
        (codes.self_delimiting_length, "text", TypeError),
    ],
)
def test_values_outside_a_code_are_refused(call, value, error):
    with pytest.raises(error):
        call(value)
