"""Blocks and priors in, a posterior out. Nothing here knows of columns or kinds of term."""
