"""Checks to run on your own rule, such as `check_rule(MyRule())`."""

from collections.abc import Sequence
from typing import Any

from td_deep.tools.contract import check_rule
from td_deep.tools.falsify import falsify

__all__ = ["check_no_counterexample", "check_rule", "falsify"]


def check_no_counterexample(overrides: Sequence[str], **options: Any) -> None:
    """Raise AssertionError, with the problem in its message, if `falsify` finds one with these arguments."""
    if (report := falsify(overrides, **options)).found:
        raise AssertionError(report.text)
