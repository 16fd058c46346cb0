"""accelc.pyz: the modules that accelc.standalone needs, as one file that Python runs."""

import ast
import io
import zipfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

BUNDLE = "accelc.pyz"
ENTRY = "accelc.standalone"
MAIN = f"import sys\n\nfrom {ENTRY} import main\n\nsys.exit(main(sys.argv[1:]))\n"


def _imports(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, list[str]]]:
    """Those that run as a module loads. One inside a function is of something for the host."""
    for statement in statements:
        if isinstance(statement, ast.With):
            yield from _imports(statement.body)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.module or "", [alias.name for alias in statement.names]
        elif isinstance(statement, ast.Import):
            yield from ((alias.name, []) for alias in statement.names)


def bundled_sources() -> dict[str, str]:
    """By path in the archive."""
    sources: dict[str, str] = {}
    waiting: list[tuple[str, list[str]]] = [(ENTRY, [])]
    while waiting:
        module, names = waiting.pop()
        spec = find_spec(module) if module.partition(".")[0] == "accelc" else None
        if spec is None or spec.origin is None:
            continue
        is_package = spec.submodule_search_locations is not None
        waiting += [(f"{module}.{name}", []) for name in names if is_package]
        path = module.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        if path not in sources:
            sources[path] = Path(spec.origin).read_text(encoding="utf-8")
            waiting += [(module.rpartition(".")[0], []), *_imports(ast.parse(sources[path]).body)]
    return sources


def bundle() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in sorted({**bundled_sources(), "__main__.py": MAIN}.items()):
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return content.getvalue()
