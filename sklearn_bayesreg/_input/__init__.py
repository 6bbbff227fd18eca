"""User input to keys, a numeric block, targets and sufficient statistics."""
