"""Writes the tables of docs/operators.md from the converters' own declarations."""

from collections.abc import Iterable, Sequence

from accelc.compiler.frontend import limits
from accelc.compiler.frontend.curves import FUNCTIONS
from accelc.compiler.frontend.dequantization import QUANTIZED_OPERATORS
from accelc.compiler.frontend.lowering import FIRST_OUTPUT
from accelc.compiler.frontend.operators import OPERATORS
from accelc.compiler.frontend.registry import Operator

GENERAL_LIMITS = (*limits.GENERAL_LIMITS, FIRST_OUTPUT)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def limits_of(operator: Operator) -> list[limits.Limit]:
    return [*map(operator.choice_limit, operator.choices), *operator.limits]


def operator_rows() -> list[tuple[str, ...]]:
    names: dict[int, list[str]] = {}
    for name, operator in sorted(OPERATORS.items()):
        names.setdefault(id(operator), []).append(name)
    rows: list[tuple[str, ...]] = []
    for group in names.values():
        operator = OPERATORS[group[0]]
        attributes = sorted({*operator.parameters, *operator.delegated, *operator.choices, *operator.inert})
        texts = "; ".join(limit.text for limit in limits_of(operator))
        rows.append((", ".join(group), operator.becomes, code(attributes), texts))
    return rows


def sections() -> dict[str, str]:
    """Each is a block of Markdown that the page holds word for word."""
    sizes = [
        ("Opset", f"{limits.FIRST_OPSET} to the newest that the installed `onnx` defines"),
        ("File, with its external data", f"{limits.MAX_FILE_BYTES >> 20} MiB"),
        ("Nodes, after inlining functions", f"{limits.MAX_NODES:,}"),
        ("Accelerator programs, with the CPU between them", f"{limits.MAX_PROGRAMS}"),
        ("Values in one tensor", f"{limits.MAX_VALUES:,}"),
        ("Constants computed from other constants", f"{limits.MAX_CONSTANT_BYTES >> 20} MiB"),
    ]
    return {
        "operators": table(("Operator", "Becomes", "Attributes read", "Limits"), operator_rows()),
        "general": "\n".join(f"- {limit.text}" for limit in GENERAL_LIMITS),
        "spelled": ", ".join(sorted(FUNCTIONS)),
        "quantized": ", ".join(sorted(name.removeprefix("com.microsoft.") for name in QUANTIZED_OPERATORS)),
        "tail": f"at most {limits.MAX_TAIL_SHARE:.0%} of the model's multiply-accumulates",
        "sizes": table(("Quantity", "Limit"), sizes),
    }


if __name__ == "__main__":
    print("\n\n".join(sections().values()))
