"""What a measurement comes to, and how it is printed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Ratio:
    """One side's seconds against a reference's."""

    side: str
    seconds: Sequence[float]
    reference: Sequence[float]
    median: float = field(init=False)
    lowest: float = field(init=False)
    highest: float = field(init=False)

    def __post_init__(self) -> None:
        unit = median(self.reference)
        self.median, self.lowest, self.highest = (pick(self.seconds) / unit for pick in (median, min, max))

    def __str__(self) -> str:
        return f"{self.side} {self.median:.2f}x ({self.lowest:.2f}-{self.highest:.2f})"


@dataclass
class Row:
    name: str
    ratios: Sequence[Ratio] = ()
    # Each name ends with its unit.
    figures: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        ratios = [f"against {median(self.ratios[0].reference) * 1e3:.3f} ms"] if self.ratios else []
        ratios += map(str, self.ratios)
        figures = [f"{name}: {value:.5g}" for name, value in self.figures.items()]
        return "\n    ".join([self.name, *filter(None, ("; ".join(ratios), "; ".join(figures)))])
