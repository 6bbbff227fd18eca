"""Naive Bayes and the density: a likelihood for each group of columns."""
