"""Pages that keep themselves up to date.

A template marks what can change as regions. A page that is open asks for its own address again
and names the digests of the regions it has, and gets only those that now differ.
"""

import hashlib
import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from markupsafe import Markup

from katib_api.files.yaml_writer import dump_documents
from katib_api.models.values import as_number
from katib_api.results.columns import broken_limit, cell, is_inactive
from katib_ui.web.context import services_of

REGIONS_HEADER = "katib-regions"

_STATE_WORDS = {"MetricsUnavailable": "No metrics", "EarlyStopped": "Stopped early"}
_TERMINAL_CODE = re.compile(r"\x1b(\[[0-9;?]*[ -/]*[@-~])?|[\x00-\x08]")
_SHOWN_LOG_CHARACTERS = 100_000
_SHORT_NUMBER = 8
# What the plot of curves reads of a trial.
_FOR_CURVES = {"name", "state", "steps", "ended"}


def render(
    request: Request, template: str, *, status: int = 200, poll: float = 0, **context: Any
) -> Response:
    """Render a page, or its changed regions. It asks again after `poll` seconds, if any."""
    regions: dict[str, tuple[str, Markup]] = {}

    def region(name: str, caller: Callable[[], str]) -> Markup:
        html = Markup(re.sub(r"(?<=>)\n +(?=<)", "\n", caller()))
        digest = hashlib.blake2s(html.encode(errors="replace"), digest_size=8).hexdigest()
        regions[name] = digest, html
        return Markup('<div id="{}" data-region="{}">{}</div>').format(name, digest, html)

    def link(**changes: Any) -> str:
        """Return this page's address with another query. None or an empty list drops a key."""
        query = request.query_params
        merged = {**{key: query.getlist(key) for key in query}, **changes}
        return "?" + urlencode({k: v for k, v in merged.items() if v is not None}, doseq=True)

    services = services_of(request)
    page = (
        _templates()
        .get_template(template)
        .render(
            root=root_of(request),
            query=request.query_params,
            context=getattr(request.state, "context", None),
            place=services.backend.label,
            is_shared=services.authenticator.takes_kubernetes_tokens,
            has_session=any(name.startswith("katib-session") for name in request.cookies),
            region=region,
            link=link,
            poll=poll,
            **context,
        )
    )
    if (held := request.headers.get(REGIONS_HEADER)) is None:
        return HTMLResponse(page.encode(errors="replace"), status)
    changed = {
        name: {"digest": digest, "html": html.encode(errors="replace").decode()}
        for name, (digest, html) in regions.items()
        if f"{name}={digest}" not in held.split(",")
    }
    return JSONResponse({"regions": changed, "poll": poll}, status)


def root_of(request: Request) -> str:
    """Return the front page's address as a relative one, which holds under any proxy's prefix."""
    return "../" * (request.scope["path"].count("/") - 1) or "./"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("katib_ui"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "short": _short,
        "state_word": lambda state: _STATE_WORDS.get(state, state),
        "count": lambda number: f"{number:,}",
        "length_of_time": _length_of_time,
        "for_curves": lambda rows: [row.model_dump(include=_FOR_CURVES) for row in rows],
        "yaml": lambda obj: dump_documents([obj]),
        "readable_log": _readable_log,
        "sparkline": _sparkline,
    }
    environment.globals |= {"cell": cell, "broken_limit": broken_limit, "duration": _duration}
    environment.tests["inactive_in"] = lambda column, row: is_inactive(row, column)
    return environment


def _short(value: str | None, digits: int = 5) -> str:
    """Round a long fraction for reading. What is copied or exported is never rounded."""
    number = as_number(value)
    if number is None or value is None or len(value) <= _SHORT_NUMBER or "." not in value:
        return value or ""
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e15 else f"{number:.{digits}g}"


def _duration(start: str, end: str) -> str:
    span = datetime.fromisoformat(end) - datetime.fromisoformat(start)
    return _length_of_time(span.total_seconds())


def _length_of_time(length: float) -> str:
    seconds = max(int(length), 0)
    for large, small, units in ((86400, 3600, "dh"), (3600, 60, "hm"), (60, 1, "ms")):
        if seconds >= large:
            return f"{seconds // large}{units[0]} {seconds % large // small}{units[1]}"
    return f"{seconds}s"


def _readable_log(text: str) -> str:
    """Return a log as a terminal would leave it: no colour codes, and each bar's last state."""
    lines = _TERMINAL_CODE.sub("", text).split("\n")
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    return shown if len(shown) <= _SHOWN_LOG_CHARACTERS else "…" + shown[-_SHOWN_LOG_CHARACTERS:]


def _sparkline(values: list[float]) -> str:
    """Return an SVG path of steps, in a box of 100 by 24."""
    low, high = min(values) / 2, max(values) / 2
    heights = [22 - 20 * (v / 2 - low) / (high - low) if high > low else 12 for v in values]
    steps = (f"H{100 * i / len(values):.0f}V{y:.1f}" for i, y in enumerate(heights))
    return f"M0 {heights[0]:.1f}{''.join(steps)}H100"
