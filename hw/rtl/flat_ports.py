"""Port names for the outside world."""

from amaranth.hdl import Elaboratable
from amaranth.lib import wiring


class FlatPorts(Elaboratable):
    """The same component, with its ports named as vendors' tools expect them: `m0_axi_araddr`."""

    def __init__(self, component: wiring.Component) -> None:
        self._component = component
        members = {}
        for path, member, port in component.signature.flatten(component):
            name = "_".join(map(str, path))
            members[name] = member
            setattr(self, name, port)
        self.signature = wiring.Signature(members)

    def elaborate(self, platform: object) -> Elaboratable:
        return self._component
