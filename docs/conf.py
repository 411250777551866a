"""The manual: `make docs`."""

import neurosite

project, release = "neurosite", neurosite.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings give types in words
numpydoc_show_class_members = False
