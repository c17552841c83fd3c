"""A processor: each core takes one run at a time through many steps, with its weights in cache."""
