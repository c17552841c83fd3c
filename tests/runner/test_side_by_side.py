"""Packs side by side."""

from td_deep.runner import local
from tests.support import assert_same_results


def test_packs_side_by_side_give_what_they_give_in_turn(train, monkeypatch):
    config = "problem=baird rule=td,tdc seeds=3 pack_size=2 steps=500"
    together = train(config)
    monkeypatch.setattr(local, "_is_sociable", lambda _: False)
    assert_same_results(together, train(config))
