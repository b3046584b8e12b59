"""A measured figure, and the limit that it must keep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mark:
    label: str
    value: float | None  # None if it could not be measured
    unit: str
    limit: float

    @property
    def is_met(self) -> bool:
        return self.value is not None and self.value <= self.limit

    def __str__(self) -> str:
        value = "not measured" if self.value is None else f"{self.value:.2f}{self.unit}"
        limit = f"at most {self.limit:g}{self.unit}"
        return f"{'met' if self.is_met else 'MISSED':6} {self.label}: {value} ({limit})"
