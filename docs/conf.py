"""Sphinx settings."""

import sklearn_nlci

project = "sklearn-nlci"
release = sklearn_nlci.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
default_role = "py:obj"
exclude_patterns = ["_build"]
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,tuple",
    # scikit-learn's own methods, whose docstrings link into its manual.
    "exclude-members": "score, get_metadata_routing, set_fit_request, set_predict_request, "
    "set_score_request",
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {"examples_dirs": "../examples", "gallery_dirs": "auto_examples"}
