"""Records, settings, tree helpers and keyed random numbers."""
