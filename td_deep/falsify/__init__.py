"""Search for the smallest problem on which a rule diverges."""

from td_deep.falsify.api import Report, falsify

__all__ = ["Report", "falsify"]
