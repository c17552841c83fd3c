"""How each ATen operation becomes code. A handler takes the workspace, the result's shape and type, and
the operation's own arguments."""

from td_deep.compiler.operators import indexing, matmul, pointwise, reductions, views
from td_deep.compiler.operators.registry import OPERATORS, Kind

__all__ = ["OPERATORS", "Kind", "indexing", "matmul", "pointwise", "reductions", "views"]
