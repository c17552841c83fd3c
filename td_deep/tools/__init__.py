"""What is built on the runner: agents and branches, bundles, counterexamples, and checks of a rule."""
