"""HTML that needs neither a kernel nor a network: for saved views and exported lessons."""

import base64
import html
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

FRONT = Path(__file__).parents[1] / "views" / "front"
METADATA_KEY = "attention_course"  # marks a view's output, and holds its numbers if they are few

IMPORT = re.compile(r'from "\./([\w-]+\.js)"')
PAGE_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; }
"""


@cache
def _source(name: str) -> str:
    return (FRONT / name).read_text(encoding="utf-8")


def _with_imports(name: str) -> dict[str, str]:
    """A module's source, after those of all that it imports."""
    sources: dict[str, str] = {}
    for imported in IMPORT.findall(_source(name)):
        sources |= _with_imports(imported)
    return sources | {name: _source(name)}


def as_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _as_script(value: Any) -> str:
    return json.dumps(value, default=as_base64).replace("<", "\\u003c")


def _loader(*names: str) -> str:
    """A script that holds these modules as `files`, with the functions of loader.js to run them."""
    modules = {
        file: text for name in ("mount.js", *names) for file, text in _with_imports(name).items()
    }
    files = {"modules": modules, "style": _source("style.css")}
    return f"{_source('loader.js')}\nconst files = {_as_script(files)};\n"


@cache
def module(kind: str) -> str:
    """What anywidget runs for one kind of view."""
    return f'{_loader(f"{kind}.js")}export default widget(files, "{kind}");'


def placeholder(kind: str, state: dict[str, Any], fallback: str = "") -> str:
    """An element that page() brings to life. Without scripts, it shows the `fallback` HTML."""
    numbers = f'<script type="application/json">{_as_script(state)}</script>'
    return f'<div data-view="{html.escape(kind)}">{numbers}{fallback}</div>'


def script(body: str) -> str:
    """The script element that brings the placeholders in `body` to life; empty if it has none."""
    kinds = sorted(set(re.findall(r'<div data-view="(\w+)">', body)))
    names = [f"{kind}.js" for kind in kinds if (FRONT / f"{kind}.js").is_file()]
    return f'<script type="module">{_loader(*names)}fillPage(files);</script>' if names else ""


def page(title: str, body: str, style: str = "") -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{html.escape(title)}</title>'
        f"<style>{PAGE_STYLE}{style}</style></head>\n"
        f"<body>{body}\n{script(body)}</body></html>\n"
    )
