"""Joins the page's JavaScript modules into one script, since the page must be a single file.

The modules may use only two forms: `import { a, b } from "./file.js";`, and `export` before a
top-level `function` or `const`.
"""

import posixpath
import re
from collections.abc import Callable
from graphlib import TopologicalSorter

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:function|const) (\w+))", re.MULTILINE)


def bundle(entry: str, read: Callable[[str], str]) -> str:
    """Join `entry` and all that it imports. Each module gets its own scope, after its imports."""
    sources: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    waiting = [entry]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = read(name)
            needs[name] = [_resolve(name, path) for _, path in _IMPORT.findall(sources[name])]
            waiting += needs[name]
    scopes = [_scope(name, sources[name]) for name in TopologicalSorter(needs).static_order()]
    return "\n".join(["const modules = {};", *scopes])


def _resolve(importer: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(importer), path))


def _scope(name: str, source: str) -> str:
    exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
    body = _IMPORT.sub(lambda m: f'const {m[1]} = modules["{_resolve(name, m[2])}"];', source)
    body = _EXPORT.sub(r"\1", body)
    return f'{{\n{body}\nmodules["{name}"] = {{ {exports} }};\n}}\n'
