"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`; it needs no network."""

import re

from docutils import nodes

import sklearn_bayesreg

project = "sklearn_bayesreg"
version = release = sklearn_bayesreg.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"

autodoc_typehints = "none"  # the docstrings give the types
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False  # the class template lists the methods

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"benchmarks[/\\]|quickstart",
    "within_subsection_order": "FileNameSortKey",
    "backreferences_dir": "generated/examples",
    "doc_module": ("sklearn_bayesreg",),
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"index": [], "getting_started": [], "recipes": []}
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_theme_options = {"navbar_align": "left"}

#: Labels in the docstrings of methods inherited from scikit-learn, and their pages there.
SKLEARN_LABELS = {
    "sphx_glr_auto_examples_miscellaneous_plot_set_output.py": (
        "auto_examples/miscellaneous/plot_set_output.html"
    ),
    "accuracy_score": "modules/model_evaluation.html#accuracy-score",
    "df_output_transform": "modules/df_output_transform.html",
}


def link_to_sklearn(app, env, node, text):
    page = SKLEARN_LABELS.get(node["reftarget"])
    return page and nodes.reference("", "", text, refuri=f"https://scikit-learn.org/stable/{page}")


def escape_shapes(app, what, name, obj, options, lines):
    """reST would read the fitted attribute in a shape like `(n_features_in_,)` as a link."""
    lines[:] = [
        re.sub(r"\b(n_\w+)_(?=[,)])", r"\1\\_", line) if "shape (" in line else line
        for line in lines
    ]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("missing-reference", link_to_sklearn)
