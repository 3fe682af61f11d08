"""Reading expenses, and adding them up."""

from collections import defaultdict
from dataclasses import dataclass

from splitbill.money import parse_amount, split_evenly


@dataclass(frozen=True)
class Expense:
    payer: str
    cents: int
    people: tuple[str, ...]
    purpose: str


def parse_line(line: str) -> Expense:
    fields = [field.strip() for field in line.split("|")]
    if len(fields) != 4:
        raise ValueError(f"expected 4 fields, found {len(fields)}")
    payer, amount, names, purpose = fields
    people = tuple(name.strip() for name in names.split(",") if name.strip())
    return Expense(payer, parse_amount(amount), people, purpose)


def load(text: str) -> list[Expense]:
    expenses = []
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            expenses.append(parse_line(line))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    return expenses


def calc(expenses: list[Expense]) -> dict[str, int]:
    """What each person is owed. A debt is negative."""
    owed: dict[str, int] = defaultdict(int)
    for expense in expenses:
        owed[expense.payer] += expense.cents
        shares = split_evenly(expense.cents, len(expense.people))
        for person, share in zip(expense.people, shares, strict=True):
            owed[person] -= share
    return dict(owed)
