"""Operations in terms of simpler ones, where PyTorch has no such form, or one that would be slow here.

These take precedence over PyTorch's, so that results do not move with its version.
"""

from td_deep.compiler.decompositions import convolutions
from td_deep.compiler.decompositions.common import DECOMPOSITIONS

__all__ = ["DECOMPOSITIONS", "convolutions"]
