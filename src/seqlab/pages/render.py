"""HTML from templates. Every value is escaped, so that a user's text stays text."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from seqlab.console import harmless

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("seqlab.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Control characters are spelt out, as are the stray bytes that a file's name can hold.
    finalize=lambda value: _visible(value) if type(value) is str else value,
)
_templates.globals["zip"] = zip


def page(name: str, scripts: list[str], **values: Any) -> str:
    """A whole page, with its style and scripts inside it. No other script may run there."""
    script = "\n".join(map(_static, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"style": Markup(_static("style.css")), "script": Markup(script), "digest": digest}
    return _templates.get_template(name).render(**values, **parts)


def view(name: str, *values: Any, **options: Any) -> Markup:
    """One macro of views.html."""
    return getattr(_templates.get_template("views.html").module, name)(*values, **options)


def _static(name: str) -> str:
    return files("seqlab.pages").joinpath("static", name).read_text("utf-8")


def _visible(text: str) -> str:
    return harmless(text).encode(errors="backslashreplace").decode()
