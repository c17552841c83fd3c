"""Gymnasium's MuJoCo tasks."""

import importlib.util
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
        return super().make(seed)
