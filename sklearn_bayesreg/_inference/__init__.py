"""Statistics to posteriors: arrays in, arrays out."""
