"""Money, in whole cents."""

import re

AMOUNT = re.compile(r"(\d+)(?:\.(\d{1,2}))?")


def parse_amount(text: str) -> int:
    match = AMOUNT.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text.strip()!r} is not an amount")
    whole, fraction = match.groups("0")
    return int(whole) * 100 + int(fraction.ljust(2, "0"))


def format_amount(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def split_evenly(cents: int, people: int) -> list[int]:
    """Shares that add up to `cents`. The first ones take the remainder."""
    if people < 1:
        raise ValueError("nobody shares this expense")
    share, remainder = divmod(cents, people)
    return [share + (place < remainder) for place in range(people)]
