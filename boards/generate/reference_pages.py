"""docs/registers.md and docs/instructions.md, from hw/registers.py and hw/isa/.

`python -m accelc.boards.generate.reference_pages docs` writes both.
"""

import ast
import enum
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

from amaranth.hdl import Shape
from amaranth.lib import data

from accelc.boards.driver.core import REGISTER_BASE
from accelc.hw import registers
from accelc.hw.isa import array, common, transfer, vector
from accelc.hw.isa.queues import LAYOUTS

COMMAND = "python -m accelc.boards.generate.reference_pages docs"
INSTRUCTION_MODULES = {
    "Common": common,
    "LOAD, STORE and WEIGHTS": transfer,
    "ARRAY and DRAIN": array,
    "VECTOR": vector,
}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(" ".join(str(cell).split()) for cell in line) + " |" for line in lines)


def _definitions(source: ModuleType | type) -> dict[str, str]:
    """Each name that it defines, in order, with the string that follows the definition."""
    body: list[Any] = ast.parse(inspect.getsource(source)).body
    found = {}
    for statement, following in pairwise([*(body[0].body if isinstance(source, type) else body), None]):
        if isinstance(statement, ast.ClassDef):
            found[statement.name] = ast.get_docstring(statement) or ""
        elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            text = getattr(following.value, "value", "") if isinstance(following, ast.Expr) else ""
            found[statement.targets[0].id] = inspect.cleandoc(text)
    return {name: text for name, text in found.items() if not name.startswith("_")}


def _bits(first: int, width: int) -> str:
    return str(first) if width == 1 else f"{first}–{first + width - 1}"


def _fields(
    layout: data.Layout, known: dict[int, str], prefix: str = "", start: int = 0
) -> Iterator[list[str]]:
    for name, field in layout:
        shape, first = field.shape, start + field.offset
        if isinstance(shape, data.StructLayout) and id(shape) not in known:
            yield from _fields(shape, known, f"{prefix}{name}.", first)
            continue
        if id(shape) in known:
            kind = f"`{known[id(shape)]}`"
        elif isinstance(shape, data.ArrayLayout):
            kind = f"{shape.length} values of {field.width // shape.length} bits"
        else:
            kind = "signed" if Shape.cast(shape).signed else "flag" if field.width == 1 else "unsigned"
        yield [_bits(first, field.width), f"`{prefix}{name}`", kind]


def _has_section(value: object) -> bool:
    return isinstance(value, data.Layout | enum.EnumMeta)


def _known() -> dict[int, str]:
    modules = (registers, *INSTRUCTION_MODULES.values())
    values = ((name, getattr(module, name)) for module in modules for name in _definitions(module))
    return {id(value): name for name, value in values if _has_section(value)}


def _members(kind: Any) -> str:
    notes, is_offset = _definitions(kind), kind is registers.Register
    rows = [
        [f"0x{m.value:02X}" if is_offset else m.value, f"`{m.name}`", notes.get(m.name, "")] for m in kind
    ]
    columns = 3 if any(notes.values()) else 2
    return _table(
        ["Offset" if is_offset else "Value", "Name", "Notes"][:columns], (row[:columns] for row in rows)
    )


def _sections(module: ModuleType, heading: str) -> Iterator[str]:
    definitions, known = _definitions(module), _known()
    constants = []
    for name, text in sorted(definitions.items(), key=lambda item: item[0] != "Register"):
        value = getattr(module, name)
        if _has_section(value):
            is_layout = isinstance(value, data.Layout)
            yield from (f"{heading} {name}", text)
            yield _table(["Bits", "Field", "Type"], _fields(value, known)) if is_layout else _members(value)
        elif isinstance(value, int | tuple):
            constants.append([f"`{name}`", value, text])
        elif isinstance(value, dict):
            entries = (f"{getattr(key, 'name', key)} {entry}" for key, entry in value.items())
            constants.append([f"`{name}`", ", ".join(entries), text])
    if constants:
        yield from (f"{heading} Constants", _table(["Name", "Value", "Notes"], constants))


def _page(title: str, source: str, paragraphs: Iterable[str]) -> str:
    note = f"Generated from `{source}` by `{COMMAND}`."
    return "\n\n".join(filter(None, [f"# {title}", note, *paragraphs])).replace("2**", "2^") + "\n"


def registers_page() -> str:
    opening = (
        f"The registers have 32 bits each. The [Vivado design](board.md) puts them at "
        f"0x{REGISTER_BASE:08X}, and a build's\n`runtime/accelc_registers.h` defines them for C."
    )
    return _page("Registers", "hw/registers.py", [opening, *_sections(registers, "##")])


def instructions_page() -> str:
    known = _known()
    runs = (
        [unit.name, f"`{known[id(layout)]}`", layout.size, common.queue_words(layout)]
        for unit, layout in LAYOUTS.items()
    )
    paragraphs = [
        f"An instruction is a {common.OPCODE_BITS}-bit `Opcode` and then its layout, from the lowest bit of "
        f"little-endian {common.QUEUE_WORD_BITS}-bit words.\nThe tables count bits from the start of a "
        "layout. [Architecture](architecture.md) describes the units.",
        _table(["Unit", "Layout of `RUN`", "Bits", "Words"], runs),
    ]
    for title, module in INSTRUCTION_MODULES.items():
        paragraphs += [f"## {title}", inspect.getdoc(module) or "", *_sections(module, "###")]
    return _page("Instructions", "hw/isa/", paragraphs)


def reference_pages() -> dict[str, str]:
    return {"registers.md": registers_page(), "instructions.md": instructions_page()}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {COMMAND}")
    for file_name, page in reference_pages().items():
        Path(sys.argv[1], file_name).write_text(page, encoding="utf-8")
