"""td_deep: the deadly triad in PyTorch."""
