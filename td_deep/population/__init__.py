"""Many runs as one batch: cohorts, and the routes that execute a step on them."""
