"""Work out who owes whom."""

__version__ = "0.3.1"
