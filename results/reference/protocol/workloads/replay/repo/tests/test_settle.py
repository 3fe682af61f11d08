import pytest

from splitbill.settle import Payment, settle


def test_the_largest_debt_is_paid_first():
    assert settle({"a": 500, "b": -200, "c": -300}) == [
        Payment("c", "a", 300),
        Payment("b", "a", 200),
    ]


def test_even_balances_need_no_payment():
    assert settle({"a": 0, "b": 0}) == []


def test_balances_must_add_up():
    with pytest.raises(ValueError, match="zero"):
        settle({"a": 1})
