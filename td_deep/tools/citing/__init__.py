"""Bundles that a paper cites, and their verification."""
