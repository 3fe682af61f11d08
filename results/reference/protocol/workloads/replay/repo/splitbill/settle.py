"""Turning balances into payments."""

from typing import NamedTuple


class Payment(NamedTuple):
    source: str
    target: str
    cents: int


def settle(balances: dict[str, int]) -> list[Payment]:
    """The largest debtor pays the largest creditor, until all are even."""
    if sum(balances.values()) != 0:
        raise ValueError("the balances do not add up to zero")
    left = dict(sorted(balances.items()))
    payments = []
    while any(left.values()):
        source = min(left, key=left.__getitem__)
        target = max(left, key=left.__getitem__)
        cents = min(-left[source], left[target])
        left[source] += cents
        left[target] -= cents
        payments.append(Payment(source, target, cents))
    return payments
