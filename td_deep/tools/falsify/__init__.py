"""Search for the smallest problem on which a rule diverges."""

from td_deep.tools.falsify.api import Report, falsify

__all__ = ["Report", "falsify"]
