"""Learning rules: from a batch of experience to a direction for the weights."""
