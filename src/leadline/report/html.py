"""Render an HTML template, escaping markup and bidirectional overrides in every value."""

from typing import Any

from leadline.report import charts
from leadline.report.escaping import escape_terminal_text
from leadline.tokens.escaping import sanitize_unicode


def render_template(template: str, **values: Any) -> str:
    """Render `template`. `values` and the `charts` module are visible in imported macros too."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("leadline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.globals.update(values, charts=charts)
    return escape_terminal_text(sanitize_unicode(environment.get_template(template).render()))
