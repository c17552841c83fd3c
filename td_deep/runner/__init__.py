"""Plan a set of runs as packs, train them, and store what they give."""
