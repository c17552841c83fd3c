"""How large a finite problem may be. Its tables are dense, and exact theory is cubic in the states."""

from td_deep.core.errors import InputError

MAX_STATES = 2_048
MAX_FEATURES = 2_048
MAX_ENTRIES = 20_000_000  # of the [states, actions, states] table


def check_size(source: str, states: int, actions: int, features: int = 1) -> None:
    for name, count, limit in (
        ("states", states, MAX_STATES),
        ("features", features, MAX_FEATURES),
        ("transition entries (states x actions x states)", states * actions * states, MAX_ENTRIES),
    ):
        if count > limit:
            raise InputError(f"{source}: {count:,} {name}, but the limit is {limit:,}")
