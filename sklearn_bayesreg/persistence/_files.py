"""`save` and `load`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._archive import Archive, write_archive
from ._atomic import replacing
from ._contents import describe, rebuild
from ._schema import FORMAT, VERSION
from ._tree import Reader, Writer

_HEADER, _MODEL = "header.json", "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that this and every later release can load.

    The file holds data and no pickle. It is replaced whole or not at all.

    Parameters
    ----------
    model : estimator
        A fitted regression estimator, such as ``ConjugateBernoulli`` or ``ConjugateGamma``, or a
        ``ConjugateDensity``, ``ConjugateNB`` or ``ConjugateEncoder``.
    path : str or path-like
        The file's name, which is used as it is. Its folder must exist.

    Raises
    ------
    TypeError
        For any other model, your own family, or a parameter or key that the format cannot hold.
    NotFittedError
        If the model is not fitted.

    See Also
    --------
    load : Read the file.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_bayesreg import ConjugateBernoulli, load, save
    >>> model = ConjugateBernoulli(n0=2, prior_mean=0.5).fit([["a"], ["a"], ["b"]], [1, 1, 0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/clicks.zip")
    ...     load(f"{folder}/clicks.zip").predict_proba([["a"]])
    array([[0.25, 0.75]])
    """
    writer = Writer()
    document = describe(model, writer)
    header = {"format": FORMAT, "version": VERSION}
    with replacing(Path(path)) as file:
        write_archive(file, {_HEADER: header, _MODEL: document, **writer.members})


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that :func:`save` wrote, in this release or an earlier one.

    Nothing that the file names is imported or run.

    Parameters
    ----------
    path : str or path-like
        The file's name.

    Returns
    -------
    estimator
        Fitted, and ready for ``partial_fit``, ``merge`` and ``decay`` if the saved one was.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a saved model, or in a newer format.

    See Also
    --------
    save : Write the file.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_bayesreg import ConjugateDensity, load, save
    >>> model = ConjugateDensity("bernoulli", n0=2, prior_mean=0.5).fit([[1], [1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/coin.zip")
    ...     load(f"{folder}/coin.zip").partial_fit([[0]]).mean_
    array([0.6])
    """
    with Path(path).open("rb") as file:
        with _refusing(f"{path} is truncated, or is not a model written by {FORMAT}.save"):
            archive = Archive(file)
            version = _version(archive)
        if version > VERSION:
            raise ValueError(
                f"{path} is in format version {version}, which is newer than this release's "
                f"{VERSION}. Upgrade {FORMAT} to load it."
            )
        with _refusing(f"{path} is damaged"):
            return rebuild(archive.json(_MODEL), Reader(archive), version)


def _version(archive: Archive) -> int:
    header = archive.json(_HEADER)
    if header["format"] != FORMAT or type(header["version"]) is not int or header["version"] < 1:
        raise ValueError("its header is another format's")
    return header["version"]


@contextmanager
def _refusing(complaint: str) -> Iterator[None]:
    """Bad bytes surface as almost any exception, from zipfile, json, NumPy or a constructor."""
    try:
        yield
    except (MemoryError, ImportError):  # the machine's fault, not the file's
        raise
    except Exception as error:
        raise ValueError(f"{complaint} ({type(error).__name__}: {error}).") from error
