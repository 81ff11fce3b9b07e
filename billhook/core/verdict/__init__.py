"""From probabilities to a label: how unlikely the good label must be before another is given."""
