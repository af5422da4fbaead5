"""Settings for the site: ``sphinx-build -W docs build/site``."""

import inspect

project = "taylor_numpyro"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "groupwise"


def setup(app):
    def skip_internals(app, scope, name, member, skip, options):
        """Members of our classes are public where the manual names them."""
        nested = scope == "class" and not inspect.isclass(member)
        return True if nested and name not in MEMBERS else None

    app.connect("autodoc-skip-member", skip_internals)


MEMBERS = {
    *("offset", "value", "from_range", "to_json", "from_json"),
    *("from_tensors", "entries", "tensor", "gradient", "hessian", "shift"),
    *(
        "ask",
        "tell",
        "cancel",
        "run",
        "fit",
        "save",
        "load",
        "x",
        "status",
        "runs",
        "path",
        "model",
    ),
}
