"""Independent columns in each class: the inference behind densities and naive Bayes."""
