"""A record as one self-contained HTML page."""

from dataclasses import asdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..records.report import Report
from .advice import causes


def render_audit(report: Report, with_images: bool) -> str:
    record = asdict(report) | {"causes": [list(map(asdict, causes(each))) for each in report.concepts]}
    return render(record, "views.html" if report.erased.family == "zero123" else "text.html", with_images)


def render(report: dict[str, Any], template: str, with_images: bool = True) -> str:
    """The page for the contents of a JSON record."""
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["with_pictures"] = with_images and report.get("pictures", True)
    environment.filters["percent"] = lambda share: f"{round(100 * share, 1):g}%"
    return environment.get_template(template).render(report)
