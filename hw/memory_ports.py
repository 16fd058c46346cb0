"""Which of the core's AXI masters an architecture uses, and for what. The others are tied off."""

from typing import Literal

from accelc.hw.architecture import Architecture

User = Literal["fetch", "load", "weights", "store"]
BEATS_PER_WORD = 2

# On the Zynq ports 0 and 1 share a way into the DDR controller, and so do 2 and 3.
_USERS: dict[int, dict[int, tuple[User, ...]]] = {
    1: {0: ("fetch", "weights", "load", "store")},
    2: {0: ("weights", "store"), 2: ("load", "fetch", "store")},
    4: {0: ("weights", "store"), 1: ("load",), 2: ("weights", "store"), 3: ("load", "fetch")},
}


def port_users(architecture: Architecture) -> dict[int, tuple[User, ...]]:
    """For each port in use, its readers in order of priority, and "store", which has the write channel."""
    return _USERS[architecture.axi_ports]


def ports_of(architecture: Architecture, user: User) -> list[int]:
    return [port for port, users in port_users(architecture).items() if user in users]


def cycles_per_word(architecture: Architecture, user: User) -> int:
    """At best, where no other user takes a share of the port."""
    return BEATS_PER_WORD // len(ports_of(architecture, user))
