"""Target encoding."""
