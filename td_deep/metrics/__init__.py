"""From a run's state to named numbers, and from those to a verdict."""
