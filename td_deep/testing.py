"""Checks to run on your own rule, such as `check_rule(MyRule())`."""

from td_deep.assembly.contract import check_rule

__all__ = ["check_rule"]
