"""The classifiers and regressors: a family and a list of terms."""
