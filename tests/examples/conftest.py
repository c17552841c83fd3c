import shutil
import sys
from pathlib import Path

import pytest
from gymnasium.envs import registration

from tests.support import members

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Work in a copy of one example, outside the checkout, and forget its modules afterward."""

    def enter(name):
        folder = shutil.copytree(EXAMPLES / name, tmp_path / "work", ignore=shutil.ignore_patterns("outputs"))
        monkeypatch.chdir(folder)
        return folder

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registration, "registry", dict(registration.registry))
    members.cache_clear()
    yield enter
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
