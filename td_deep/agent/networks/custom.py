"""A user's own `nn.Module`."""

import inspect
import math
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from td_deep.agent.networks.base import Network, Sizes
from td_deep.core.errors import InputError, one_line


@dataclass(frozen=True)
class Custom(Network):
    """Calls `module(**arguments)`, adding `inputs`, `input_shape` and `outputs` where it takes them."""

    module: str
    arguments: dict[str, Any] = field(default_factory=dict)

    scales_inputs = True

    def build(self, sizes: Sizes) -> nn.Module:
        known = {"inputs": math.prod(sizes.inputs), "input_shape": sizes.inputs, "outputs": sizes.outputs}
        try:
            make = pkgutil.resolve_name(self.module)
            wanted = inspect.signature(make).parameters
            module = make(**{name: size for name, size in known.items() if name in wanted} | self.arguments)
        except Exception as error:
            raise InputError(f"network.module: cannot build {self.module}: {one_line(error)}") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"network.module: {self.module} gives {type(module).__name__}, not an nn.Module")
        return module
