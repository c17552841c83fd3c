"""Spare every command the second that importing Dynamo takes.

Each backward pass of `torch.func` imports it only to switch off compiled autograd, which cannot be on before
Dynamo is imported. Any other use of it gets the real module, which then takes this one's place.
"""

import contextlib
import importlib
import sys
from typing import Any

import torch


class _Deferred:
    def __init__(self, name: str, **known: Any) -> None:
        self.__dict__.update(known, _name=name)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)

    def __setattr__(self, attribute: str, value: Any) -> None:
        setattr(importlib.import_module(self._name), attribute, value)


def defer_dynamo() -> None:
    if "torch._dynamo" not in sys.modules:
        autograd = _Deferred("torch._dynamo.compiled_autograd", _disable=contextlib.nullcontext)
        vars(torch)["_dynamo"] = _Deferred("torch._dynamo", compiled_autograd=autograd)
