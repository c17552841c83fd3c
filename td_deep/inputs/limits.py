"""How large inputs may be. A finite problem's tables are dense, and exact theory is cubic in its states."""

from td_deep.core.errors import InputError

MAX_STATES = 2_048
MAX_FEATURES = 2_048
MAX_ENTRIES = 20_000_000  # of one table of a finite problem
MAX_ROWS = 20_000_000  # of a dataset
MAX_NUMBERS = 500_000_000  # of a dataset, over all its columns
MAX_MAGNITUDE = 1e30  # of any number read, so that it fits float32


def check_limit(source: str, count: int, what: str, limit: int) -> None:
    if count > limit:
        raise InputError(f"{source}: {count:,} {what}, but the limit is {limit:,}")


def check_size(source: str, states: int, actions: int, features: int = 1) -> None:
    check_limit(source, states, "states", MAX_STATES)
    check_limit(source, features, "features", MAX_FEATURES)
    check_limit(source, states * actions * states, "transitions (states x actions x states)", MAX_ENTRIES)


def check_rows(source: str, rows: int, width: int) -> None:
    check_limit(source, rows, "rows", MAX_ROWS)
    check_limit(source, rows * width, "numbers", MAX_NUMBERS)
