"""Timing arcs for the LUT RAMs that Yosys's `sta` finds none for: each gets those of RAM64X1D."""

from dataclasses import dataclass

# Picoseconds, by address bit. RAM128X1D's seventh bit takes the sixth's.
ADDRESS_TO_DATA = (642, 632, 472, 407, 238, 127, 127)
ADDRESS_SETUP = (362, 245, 208, 147, 68, 66, 66)
CLOCK_TO_DATA = 1153
DATA_SETUP = 453
WRITE_ENABLE_SETUP = 654


@dataclass(frozen=True)
class LutRam:
    address_bits: int
    data_bits: int
    write_address: str
    data_inputs: tuple[str, ...]
    read_addresses: dict[str, str]
    """For each data output, the address that it reads."""


def _four_ports(address_bits: int, data_bits: int) -> LutRam:
    inputs = tuple(f"DI{port}" for port in "ABCD")
    return LutRam(address_bits, data_bits, "ADDRD", inputs, {f"DO{port}": f"ADDR{port}" for port in "ABCD"})


LUT_RAMS = {
    "RAM32M": _four_ports(5, 2),
    "RAM64M": _four_ports(6, 1),
    "RAM128X1D": LutRam(7, 1, "A", ("D",), {"SPO": "A", "DPO": "DPRA"}),
}
TIMED_SUFFIX = "_timed"


def timed_library() -> str:
    """Verilog black boxes, named as the cells in LUT_RAMS plus TIMED_SUFFIX."""
    return "\n".join(_black_box(name + TIMED_SUFFIX, ram) for name, ram in LUT_RAMS.items())


def _black_box(name: str, ram: LutRam) -> str:
    ports = ["input WCLK", "input WE"]
    ports += [f"input [{ram.address_bits - 1}:0] {address}" for address in ram.read_addresses.values()]
    ports += [f"input [{ram.data_bits - 1}:0] {data}" for data in ram.data_inputs]
    ports += [f"output [{ram.data_bits - 1}:0] {data}" for data in ram.read_addresses]

    setups = {"WE": WRITE_ENABLE_SETUP, **dict.fromkeys(ram.data_inputs, DATA_SETUP)}
    setups |= {f"{ram.write_address}[{bit}]": ADDRESS_SETUP[bit] for bit in range(ram.address_bits)}
    arcs = [f"$setup({pin}, posedge WCLK, {delay});" for pin, delay in setups.items()]
    for data, address in ram.read_addresses.items():
        arcs.append(f"(posedge WCLK => ({data} : {ram.data_inputs[0]})) = {CLOCK_TO_DATA};")
        arcs += [f"({address}[{bit}] *> {data}) = {ADDRESS_TO_DATA[bit]};" for bit in range(ram.address_bits)]
    return "\n".join([f"module {name}({', '.join(ports)});", "specify", *arcs, "endspecify", "endmodule"])
