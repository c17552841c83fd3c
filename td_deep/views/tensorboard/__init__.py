"""TensorBoard's view of a results folder, rebuilt from the stored arrays."""
