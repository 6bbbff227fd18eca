"""The kinds of term that a model adds up, one a file."""
