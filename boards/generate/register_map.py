"""hw/registers.py as plain data, for drivers that have no Amaranth."""

from typing import Any

from accelc.hw.registers import CONTROL, STATUS, Fault, Register, Unit

FIELDS = {"CONTROL": CONTROL, "STATUS": STATUS}


def register_map() -> dict[str, Any]:
    """A field is its lowest bit and its width."""
    return {
        "offsets": {register.name: register.value for register in Register},
        **{
            register: {name: (field.offset, field.width) for name, field in layout}
            for register, layout in FIELDS.items()
        },
        "faults": {fault.value: fault.name for fault in Fault},
        "units": {unit.value: unit.name for unit in Unit},
    }
