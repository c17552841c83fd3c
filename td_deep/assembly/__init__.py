"""From a resolved config to a run that is ready to train, or to the reason why it cannot."""
