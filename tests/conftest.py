import itertools
import os

import pytest
import torch
from hypothesis import settings

import td_deep

# Triton reads this when it is first imported, which importing PyTorch's compiler does.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def train(tmp_path):
    """Overrides in one string to results, each call in a folder of its own."""
    numbers = itertools.count()

    def run(overrides, **options):
        out = tmp_path / f"out{next(numbers)}"
        return td_deep.run([f"out={out}", "quiet=true", "debug=true", *overrides.split()], **options)

    return run
