import pytest

from splitbill.money import format_amount, parse_amount, split_evenly


@pytest.mark.parametrize(("text", "cents"), [("12", 1200), ("12.5", 1250), (" 0.07 ", 7)])
def test_amounts_are_read_as_cents(text, cents):
    assert parse_amount(text) == cents


@pytest.mark.parametrize("text", ["", "ten", "1.234", "1,50"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not an amount"):
        parse_amount(text)


def test_cents_keep_their_leading_zero():
    assert format_amount(1205) == "12.05"


def test_the_first_shares_take_the_remainder():
    assert split_evenly(1001, 3) == [334, 334, 333]
