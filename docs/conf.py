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
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,tuple"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {"examples_dirs": "../examples", "gallery_dirs": "auto_examples"}
