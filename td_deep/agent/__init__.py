"""One run: its step, its state, and the components that it is made of."""
