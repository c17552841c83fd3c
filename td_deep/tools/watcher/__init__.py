"""Watches a training loop that is not td_deep's. `watcher.py` is what users call."""
