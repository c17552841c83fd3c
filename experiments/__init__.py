"""The studies: for each, a claim, a check computed from saved results, and a figure."""
