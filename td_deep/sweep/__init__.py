"""The only code that knows Hydra: from overrides to requests, and from packs to launchers."""
