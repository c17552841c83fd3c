"""Call a loop's networks, and leave no trace: in modes, buffers, attributes or random streams."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

Undo = list[Callable[[], Any]]


class Isolation:
    def __init__(self, roots: Iterable[nn.Module]) -> None:
        self._roots = list(roots)
        self._modules: dict[nn.Module, None] = {}
        self._generators: list[Any] = []  # that those modules hold
        self._knows_all = False

    @contextmanager
    def __call__(self, device: torch.device) -> Iterator[None]:
        undo = _saved_streams(device)
        # Autocast would keep a weight that was cast with no gradient, and hand it to the loop's next pass.
        undo.append(partial(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled()))
        try:
            torch.set_autocast_cache_enabled(False)
            undo += map(_saved_generator, self._generators)
            for module in self._modules:
                _shield(module, undo)
            with torch.no_grad(), nullcontext() if self._knows_all else self._discovering(undo):
                yield
            self._knows_all = True
        finally:
            for restore in reversed(undo):
                restore()

    def _discovering(self, undo: Undo) -> Any:
        """A function of the user's may call modules that the watcher was not given."""
        thread = threading.get_ident()

        def add(root: nn.Module, *_: Any) -> None:
            for module in root.modules() if threading.get_ident() == thread else ():
                if module not in self._modules:
                    self._modules[module] = None
                    held = [each for each in vars(module).values() if isinstance(each, _GENERATORS)]
                    self._generators += held
                    undo.extend(map(_saved_generator, held))
                    _shield(module, undo)

        for root in self._roots:
            add(root)
        return register_module_forward_pre_hook(add)


def _shield(module: nn.Module, undo: Undo) -> None:
    """Buffers are swapped for copies. Writing them back would spoil a backward pass that is still to come."""
    if isinstance(module, torch.jit.ScriptModule):  # its attributes live outside Python
        copies = {name: buffer.clone() for name, buffer in module.named_buffers(recurse=False)}
        for name, value in {"training": False, **copies}.items():
            undo.append(partial(setattr, module, name, getattr(module, name)))
            setattr(module, name, value)
        return
    attributes = vars(module)
    undo.append(partial(_put_back, attributes, attributes.copy()))
    attributes["training"] = False
    if buffers := attributes["_buffers"]:
        attributes["_buffers"] = {k: None if each is None else each.clone() for k, each in buffers.items()}


def _put_back(attributes: dict[str, Any], saved: dict[str, Any]) -> None:
    attributes.update(saved)
    if len(attributes) > len(saved):
        for name in attributes.keys() - saved.keys():
            del attributes[name]


def _saved_streams(device: torch.device) -> Undo:
    undo: Undo = [
        partial(torch.set_rng_state, torch.get_rng_state()),
        partial(np.random.set_state, np.random.get_state(legacy=False)),
        partial(random.setstate, random.getstate()),
    ]
    if device.type != "cpu":
        backend = torch.get_device_module(device.type)
        undo.append(partial(backend.set_rng_state, backend.get_rng_state(device), device))
    return undo


_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


def _saved_generator(generator: Any) -> Callable[[], Any]:
    if isinstance(generator, np.random.Generator):
        return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    return partial(generator.set_state, generator.get_state())
