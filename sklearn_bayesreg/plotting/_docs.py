"""Docstring entries that the displays share."""

from .._base.docs import T, fill_docs

_ENTRIES = {
    "estimator": """\
estimator : estimator
    A fitted regression estimator, such as ``ConjugateBernoulli`` or ``ConjugateGaussian``.""",
    "term": """\
term : column name, position or tuple, default=None
    The term to draw. May be left out when the model has at most one key.""",
    "class_of_interest": """\
class_of_interest : label, default=None
    The class whose share a multinomial's plot shows; by default the last of ``classes_``.""",
    "ax": """\
ax : matplotlib Axes, default=None
    Where to draw; by default on a new figure.""",
    "returns": """\
Returns
-------
display
    An instance of this class, with the numbers and the artists as attributes.""",
    "canvas": """\
ax_ : matplotlib Axes
    The axes drawn on.
figure_ : matplotlib Figure
    Their figure.""",
}


def with_shared_entries(documented: T) -> T:
    return fill_docs(documented, _ENTRIES)
