"""All that a report says, which its page and its LaTeX document both set."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from td_deep.views.markup import Table
from td_deep.views.report.canvas import Drawing
from td_deep.views.report.study import Study


class Section(NamedTuple):
    title: str
    drawings: list[Drawing]
    tables: list[tuple[Table, pd.DataFrame]]
    warnings: Sequence[str] = ()


class Contents(NamedTuple):
    title: str
    subject: dict[str, str]
    warnings: list[str]
    headline: str
    lead: tuple[Table, pd.DataFrame]
    study: Study | None
    failures: list[str]
    sections: list[Section]
    terms: dict[str, str]
