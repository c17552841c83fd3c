"""CSV that a spreadsheet opens without running anything."""

import re
from typing import Any

import pandas as pd

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell


def to_csv(table: pd.DataFrame) -> str:
    """Text that starts like a formula gets an apostrophe in front."""
    text = {name: table[name].map(_inert) for name in table.select_dtypes(exclude=["number", "bool"])}
    return table.assign(**text).rename(columns=_inert).to_csv(index=False, lineterminator="\r\n")
