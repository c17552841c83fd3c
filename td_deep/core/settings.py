"""Types for the fields of components, which are frozen dataclasses of settings.

The annotations are checked when a config is loaded. A `PerRun` field is a number there, and a
0-d tensor inside the step, so that runs which differ only in such fields train as one batch.
"""

import functools
import typing
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from annotated_types import Ge, Gt, Le

PER_RUN = "per run"

T = TypeVar("T")
if TYPE_CHECKING:
    from typing_extensions import TypeAliasType

    # Any, with a parameter: a checker cannot follow the change from number to tensor.
    PerRun = TypeAliasType("PerRun", Any, type_params=(T,))
else:
    PerRun = Annotated[T, PER_RUN]

Fraction = Annotated[float, Ge(0), Le(1)]
NonNegative = Annotated[float, Ge(0)]
Positive = Annotated[float, Gt(0)]
Count = Annotated[int, Ge(1), Le(10**12)]
Natural = Annotated[int, Ge(0), Le(10**12)]


def _parts(hint: Any) -> list[Any]:
    return [hint, *(part for argument in typing.get_args(hint) for part in _parts(argument))]


@functools.cache
def per_run_fields(component: type) -> dict[str, type]:
    """Each `PerRun` field of a component, and whether it is a float or an int."""
    hints = {
        name: _parts(hint) for name, hint in typing.get_type_hints(component, include_extras=True).items()
    }
    return {name: float if float in parts else int for name, parts in hints.items() if PER_RUN in parts}
