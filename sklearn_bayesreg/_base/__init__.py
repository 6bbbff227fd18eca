"""What every estimator shares: its parameters, and state that is swapped in whole."""
