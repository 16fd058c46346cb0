"""What a core takes of a chip, and what it may take."""

from dataclasses import dataclass

LOGIC_SHARE_OF_PERIOD = 0.6
"""The rest is left to routing."""


@dataclass(frozen=True)
class Resources:
    dsp: int
    bram36: float
    lut: int
    lut_memory: int
    """Those of `lut` that are LUT RAM or shift registers."""
    ff: int
    logic_delay_ns: float

    def beside(self, budget: "Resources", heading: str) -> list[str]:
        """The lines of a table."""
        rows = (f"{name:16}{used:>12,g}{getattr(budget, name):>10,g}" for name, used in vars(self).items())
        return [f"{'':16}{heading:>12}{'budget':>10}", *rows]

    def excesses(self, budget: "Resources") -> list[str]:
        """A phrase for each column that is over the budget."""
        columns = ((column, used, getattr(budget, column)) for column, used in vars(self).items())
        return [f"{column} is {used:g}, over {most:g}" for column, used, most in columns if used > most]


@dataclass(frozen=True)
class Chip:
    """All that the part has."""

    dsp: int
    bram36: int
    lut: int
    lut_memory: int
    ff: int

    def budget(self, clock_mhz: float) -> Resources:
        """LUTs and flip-flops stop short of the chip's, for routing, by the same shares as on the XC7Z020."""
        return Resources(
            dsp=self.dsp,
            bram36=self.bram36,
            lut=self.lut * 45_000 // 53_200,
            lut_memory=self.lut_memory * 12_000 // 17_400,
            ff=self.ff * 85_000 // 106_400,
            logic_delay_ns=round(LOGIC_SHARE_OF_PERIOD * 1e3 / clock_mhz, 3),
        )
