"""Results on disk, and the views of them. Nothing here imports torch."""
