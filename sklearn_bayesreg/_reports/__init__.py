"""Reports on a fitted model: standardised levels, contrasts and effects."""
