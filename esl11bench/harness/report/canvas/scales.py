"""The range of an axis, and its ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

_LARGEST = 1e300  # so that a range with its margins is finite
_NARROWEST = 1e-9  # as a share of the values' size. Any less is rounding
_STEPS = [Decimal(step) for step in ("0.1", "0.2", "0.25", "0.5", "1", "2", "2.5", "5", "10")]
_LOG_STEPS = ("1", "1.2", "1.5", "2", "3", "4", "5", "7"), ("1", "2", "5"), ("1", "3")
_MOST_LOG_TICKS = 7
_FEWEST_DECADES = 0.4


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: dict[float, str]  # one without a label is a minor tick
    is_log: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value is, from 0 to 1. One that is beyond an end is at that end."""
        value = min(max(value, self.low), self.high)
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _multiples(step: Decimal, low: float, high: float) -> list[Decimal]:
    first, last = math.ceil(Decimal(low) / step), math.floor(Decimal(high) / step)
    return [count * step for count in range(first, last + 1)]


def linear_scale(values: Iterable[float], margin: float, n_intervals: int) -> Scale:
    """Span the finite values, and that share of their range at each end. There are at least two ticks."""
    finite = [min(max(float(value), -_LARGEST), _LARGEST) for value in values if math.isfinite(value)]
    if not finite:
        return Scale(0, 1, {})
    low, high = min(finite), max(finite)
    size = max(-low, high)
    if high - low <= _NARROWEST * size + 1 / _LARGEST:
        spread = 0.05 * size if size > 1 / _LARGEST else 0.05
        low, high = low - spread, high + spread
    low, high = low - margin * (high - low), high + margin * (high - low)
    shortest = Decimal((high - low) / n_intervals)
    steps = [step.scaleb(shortest.adjusted()).normalize() for step in _STEPS]
    enough = next(number for number, step in enumerate(steps) if step >= shortest)
    ticks = next(ticks for step in steps[enough::-1] if len(ticks := _multiples(step, low, high)) >= 2)
    is_everyday = 1e-4 <= max(-low, high) < 1e7
    labels = [f"{tick:f}" if is_everyday else f"{float(tick):.12g}" for tick in ticks]
    return Scale(low, high, dict(zip(map(float, ticks), labels, strict=True)))


def log_scale(values: Iterable[float], margin: float) -> Scale:
    """Span the values that are positive and finite, with ticks in plain digits."""
    logs = [math.log10(value) for value in values if 0 < value < math.inf] or [0]
    middle = (min(logs) + max(logs)) / 2
    decades = max(_FEWEST_DECADES, (max(logs) - min(logs)) * (1 + 2 * margin))
    low, high = middle - decades / 2, middle + decades / 2
    powers = range(math.floor(low), math.ceil(high) + 1)
    steps = next((steps for steps in _LOG_STEPS if len(steps) * decades <= _MOST_LOG_TICKS), ("1",))
    stride = math.ceil(decades / _MOST_LOG_TICKS)
    minor = [Decimal(step).scaleb(power) for power in powers for step in (range(1, 10) if stride == 1 else [1])]
    major = [Decimal(step).scaleb(power) for power in powers if power % stride == 0 for step in steps]
    ticks = dict.fromkeys(map(float, minor), "") | {float(tick): f"{float(tick):,.10g}" for tick in major}
    inside = {tick: label for tick, label in ticks.items() if low <= math.log10(tick) <= high}
    return Scale(10**low, 10**high, inside, is_log=True)
