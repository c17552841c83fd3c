"""What the parts of an agent have in common."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


class Component:
    """A frozen dataclass of settings. Its state is a tree of tensors, which goes in and comes out.

    The run carries that state, so it is checkpointed and branched with no further code.
    """

    def metrics(self, state: Any) -> Mapping[str, Tensor]:
        """Numbers to log, by name, as they stand at each logged point. The mean of each is taken."""
        return {}
