"""Where updates come from: the latest steps, replay, a fixed dataset, or the exact expectation."""
