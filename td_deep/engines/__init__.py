"""Many runs as one batch: a run's phases, and the engine of each route, which executes them."""
