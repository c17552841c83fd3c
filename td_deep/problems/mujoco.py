"""Gymnasium's MuJoCo tasks."""

import importlib.util
import warnings
from dataclasses import dataclass

from td_deep.core.errors import InputError
from td_deep.problems.hosted import Gymnasium
from td_deep.problems.worlds import World


@dataclass(frozen=True)
class MuJoCo(Gymnasium):
    id: str = "HalfCheetah-v5"

    libraries = ("gymnasium", "mujoco")

    def make(self, seed: int) -> World:
        if not all(map(importlib.util.find_spec, self.libraries)):
            raise InputError("problem: mujoco needs Gymnasium and MuJoCo; pip install 'td-deep[mujoco]'")
        # Else it prints the same notice for every copy, and leaves a log in the working folder.
        importlib.import_module("mujoco").set_mju_user_warning(_warn)
        return super().make(seed)


def _warn(message: str) -> None:
    warnings.warn(f"MuJoCo: {message}", DeprecationWarning if "deprecated" in message else UserWarning, 1)
