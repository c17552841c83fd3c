"""What people see of a results folder: the console, TensorBoard and the report. None imports torch."""
