"""Changes to a run's networks between updates, which restore their ability to learn."""
