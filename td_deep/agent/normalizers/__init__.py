"""Running statistics that rescale what the networks see, and the rewards that they learn from."""
