"""The search for terms that the residuals of a fit call for."""
