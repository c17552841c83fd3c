"""Optimizers, step-size schedules and target networks: how a direction changes the weights."""
