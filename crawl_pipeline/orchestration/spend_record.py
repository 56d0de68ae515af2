"""One day's record in `crawl_spend`, and the metadata in which Dagster stores and shows it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import dagster as dg

from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.state.ledger import UNATTRIBUTED
from crawl_pipeline.support.wording import counted

_SO_FAR = ", so far"
_NO_PRICE = " Set PRICE_PER_1000 to see the cost."
_UNKNOWN = "The ledger has no record of this day, so its jobs are unknown."


@dataclass(frozen=True)
class DayRecord:
    day: date
    # False if the figures were read before the day had ended.
    is_complete: bool
    # When the figures of an incomplete day were read.
    as_of: str | None = None
    # None if the ledger has no record of the day.
    jobs: int | None = None
    unattributed: float = 0
    price: float | None = None
    cap: int | None = None
    by_surface: dg.TableMetadataValue | None = None
    note: str = ""

    @property
    def cost(self) -> float | None:
        return None if self.jobs is None or self.price is None else _cost(self.jobs, self.price)

    @property
    def detail(self) -> tuple[float, float]:
        """Orders two records of a day: more jobs are better, and then fewer of unknown surface."""
        return -1 if self.jobs is None else self.jobs, -self.unattributed

    @property
    def summary(self) -> str:
        if self.jobs is None:
            return f"{self.day}: the ledger has no record of it"
        cost = "" if self.cost is None else f", cost {self.cost:,.2f}"
        return f"{self.day}{'' if self.is_complete else _SO_FAR}: {counted(self.jobs, 'job')}{cost}"

    def at_price(self, price: float | None) -> Self:
        if price == self.price or self.by_surface is None:
            return self
        rows = [
            (str(row.data["surface"]), float(str(row.data["jobs"]).replace(",", "")))
            for row in self.by_surface.records
        ]
        return replace(self, price=price, by_surface=surface_table(rows, price))

    def to_metadata(self, yesterday: Self | None = None) -> dict[str, Any]:
        """The UI keeps this order, so the single figures come before the long tables."""
        if self.jobs is None:
            note = _UNKNOWN
        else:
            note = self.note + _NO_PRICE if self.price is None else self.note
        entries = {
            "day": str(self.day) if self.is_complete else f"{self.day}{_SO_FAR}",
            "as_of": self.as_of,
            "jobs": self.jobs,
            "cost": self.cost,
            "price_per_1000": self.price,
            "cap": self.cap,
            "yesterday": yesterday.summary if yesterday else None,
            "by_surface": self.by_surface,
            UNATTRIBUTED: self.unattributed or None,
            "yesterday_by_surface": yesterday.by_surface if yesterday else None,
            "note": note,
        }
        return {name: value for name, value in entries.items() if value is not None}

    @classmethod
    def from_metadata(
        cls, day: date, metadata: Mapping[str, Any], current_price: float | None
    ) -> Self:
        return cls(
            day,
            is_complete=not metadata.get("day", "").endswith(_SO_FAR),
            as_of=metadata.get("as_of"),
            jobs=metadata.get("jobs"),
            unattributed=metadata.get(UNATTRIBUTED, 0),
            price=_recorded_price(metadata, current_price),
            cap=metadata.get("cap"),
            by_surface=metadata.get("by_surface"),
            note=metadata.get("note", "").removesuffix(_NO_PRICE),
        )


def surface_table(rows: Iterable[tuple[str, float]], price: float | None) -> dg.TableMetadataValue:
    cells = [
        (surface, f"{round(jobs, 1):,.12g}", "" if price is None else f"{_cost(jobs, price):,.2f}")
        for surface, jobs in rows
    ]
    return table(("surface", "jobs", "cost"), cells)


def _cost(jobs: float, price: float) -> float:
    # The first rounding removes floating-point error, as the command `spend` does.
    return round(round(jobs * price / 1_000, 7), 2)


def _recorded_price(metadata: Mapping[str, Any], current_price: float | None) -> float | None:
    """Version 0.2.0 recorded a cost without its price, so find a price that gives that cost."""
    price: float | None = metadata.get("price_per_1000")
    jobs, cost = metadata.get("jobs"), metadata.get("cost")
    if price is not None or cost is None:
        return price
    # The cost was rounded to cents, so dividing it gives only an approximate price.
    if current_price is not None and _cost(jobs or 0, current_price) == cost:
        return current_price
    return round(float(cost / jobs * 1_000), 7) if jobs else 0.0
