"""A board file's [ps7] table: the settings of the Zynq's processing system, which only Vivado needs."""

import re
from collections.abc import Mapping
from typing import Any

from accelc.errors import InputError

PREFIX = "CONFIG.PCW_"
MIO_PINS = 54
REQUIRED = (
    "CRYSTAL_PERIPHERAL_FREQMHZ",
    "PRESET_BANK0_VOLTAGE",
    "PRESET_BANK1_VOLTAGE",
    "UIPARAM_DDR_PARTNO",
)
"""Vivado has a default for each, and a wrong one can keep the board from starting or harm it."""

_NAME = re.compile(r"(?:CONFIG\.)?(?:PCW_)?(?:MIO_(\d\d?)-(\d\d?)_)?(\w+)", re.ASCII)


def ps7_settings(table: Any) -> dict[str, str]:
    """By Vivado's name. In the file the prefix is optional, and MIO_16-27_SLEW stands for twelve pins."""
    if not isinstance(table, Mapping):
        raise InputError("ps7 is not a table: write [ps7], and a line for each setting")
    settings: dict[str, str] = {}
    for key, value in table.items():
        found = _NAME.fullmatch(key.upper())
        if found is None or (found[1] and not int(found[1]) <= int(found[2]) < MIO_PINS):
            raise InputError(
                f"ps7.{key} is no setting: use Vivado's names, such as UART1_UART1_IO or MIO_16-27_SLEW"
            )
        if type(value) not in (str, int, float):
            raise InputError(
                f"ps7.{key} is {value!r}: give a number or a text, as Vivado has it, and no dots in the name"
            )
        pins = [f"MIO_{pin}_" for pin in range(int(found[1]), int(found[2]) + 1)] if found[1] else [""]
        settings |= {PREFIX + pin + found[3]: str(value) for pin in pins}
    if settings and (missing := [name for name in REQUIRED if PREFIX + name not in settings]):
        raise InputError(f"[ps7] lacks {', '.join(missing)}: take the values from the board's maker")
    return settings
