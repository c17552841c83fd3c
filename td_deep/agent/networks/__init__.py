"""Value networks: ordinary modules, built from settings."""
