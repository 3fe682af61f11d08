"""The command line."""

import argparse
import sys
from pathlib import Path

from splitbill import __version__
from splitbill.ledger import calc, load
from splitbill.money import format_amount
from splitbill.settle import settle


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="splitbill")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=["balances", "settle"])
    parser.add_argument("file", type=Path)
    args = parser.parse_args(argv)
    try:
        owed = calc(load(args.file.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        print(f"splitbill: {error}", file=sys.stderr)
        return 1
    if args.command == "balances":
        for person, cents in sorted(owed.items()):
            print(f"{person:10} {format_amount(cents):>10}")
    else:
        for source, target, cents in settle(owed):
            print(f"{source} pays {target} {format_amount(cents)}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
