"""The Verilog wrapper and the C++ constants through which the harness sees the core."""

from amaranth.lib import data

from accelc.hw.registers import ACTIVITY, CONTROL, REGISTER_ADDRESS_BITS, STATUS, Register, Unit

CORE = "accelc_core"
WRAPPER = "accelc_system"
PORTS = 4

_ADDRESS = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3, "valid": 1}
MASTER_OUTPUTS = {
    **{channel + name: bits for channel in ("ar", "aw") for name, bits in _ADDRESS.items()},
    **{"wdata": 64, "wstrb": 8, "wlast": 1, "wvalid": 1, "rready": 1, "bready": 1},
}
MASTER_INPUTS = {
    **{"arready": 1, "awready": 1, "wready": 1, "bid": 1, "bresp": 2, "bvalid": 1},
    **{"rid": 1, "rdata": 64, "rresp": 2, "rlast": 1, "rvalid": 1},
}
HOST_INPUTS = {
    **{"awaddr": REGISTER_ADDRESS_BITS, "awvalid": 1, "wdata": 32, "wstrb": 4, "wvalid": 1, "bready": 1},
    **{"araddr": REGISTER_ADDRESS_BITS, "arvalid": 1, "rready": 1},
}
HOST_OUTPUTS = {
    "awready": 1,
    "wready": 1,
    "bresp": 2,
    "bvalid": 1,
    "arready": 1,
    "rdata": 32,
    "rresp": 2,
    "rvalid": 1,
}
PLAIN_OUTPUTS = {
    "irq": 1,
    "trace_issue": len(Unit),
    "trace_retire": len(Unit),
    "trace_activity": ACTIVITY.size,
}

REPORTED_REGISTERS = (
    Register.STATUS.value,
    Register.CYCLES.value,
    Register.SATURATIONS.value,
    Register.SIZE.value,
    *(first + 4 * unit for first in (Register.BUSY, Register.STALLED) for unit in Unit),
)


def field_mask(layout: data.Layout, name: str) -> int:
    field = layout[name]
    return ((1 << field.width) - 1) << field.offset


def wrapper_verilog() -> str:
    """Gathers the masters into arrays, and puts a register before each input.

    Verilator evaluates whatever depends on a top-level input again on every call, and nearly all of the core
    depends on `rst`. Behind registers, the core is evaluated once a cycle. The harness drives them a cycle
    ahead, so the core sees no added delay.
    """
    ports, body, connections = ["input clk"], [], [".clk(clk)"]

    def connect(direction: str, pin: str, bits: int, core_pins: dict[str, str]) -> None:
        ports.append(f"{direction} [{bits - 1}:0] {pin}" + (f" [{PORTS}]" if len(core_pins) > 1 else ""))
        for core_pin, outer in core_pins.items():
            if direction == "input":
                body.append(f"reg [{bits - 1}:0] held_{core_pin};")
                body.append(f"always @(posedge clk) held_{core_pin} <= {outer};")
            connections.append(f".{core_pin}({f'held_{core_pin}' if direction == 'input' else outer})")

    for direction, plain, host, master in (
        ("input", {"rst": 1}, HOST_INPUTS, MASTER_INPUTS),
        ("output", PLAIN_OUTPUTS, HOST_OUTPUTS, MASTER_OUTPUTS),
    ):
        for name, bits in plain.items():
            connect(direction, name, bits, {name: name})
        for name, bits in host.items():
            connect(direction, f"host_{name}", bits, {f"s_axi_{name}": f"host_{name}"})
        for name, bits in master.items():
            connect(
                direction, name, bits, {f"m{port}_axi_{name}": f"{name}[{port}]" for port in range(PORTS)}
            )
    core = f"{CORE} core({', '.join(connections)});"
    return "\n".join([f"module {WRAPPER}({', '.join(ports)});", *body, core, "endmodule", ""])


def interface_header() -> str:
    constants = {
        "PORTS": PORTS,
        "ACTIVITY_BITS": ACTIVITY.size,
        "BUSY_MASK": field_mask(ACTIVITY, "busy"),
        "FAULT_MASK": field_mask(STATUS, "fault"),
        **{f"CONTROL_{str(name).upper()}": field_mask(CONTROL, str(name)) for name, _ in CONTROL},
        **{f"REGISTER_{register.name}": register.value for register in Register},
    }
    lines = [f"constexpr int {name} = {value};" for name, value in constants.items()]
    reported = f"constexpr int REPORTED_REGISTERS[] = {{{', '.join(map(str, REPORTED_REGISTERS))}}};"
    return "\n".join(["#pragma once", *lines, reported, ""])
