"""Who acts, and how much it explores."""
