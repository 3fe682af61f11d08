import pytest

from splitbill.ledger import Expense, calc, load


def test_comments_and_blank_lines_are_skipped():
    assert load("# trip\n\na | 3 | a, b | tea\n") == [Expense("a", 300, ("a", "b"), "tea")]


def test_an_error_names_its_line():
    with pytest.raises(ValueError, match="line 2: expected 4 fields"):
        load("a | 3 | a | tea\nb | 4\n")


def test_the_payer_is_owed_the_other_shares():
    assert calc(load("a | 9 | a, b, c | tea")) == {"a": 600, "b": -300, "c": -300}
