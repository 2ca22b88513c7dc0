"""The metrics of a training, as columns, a table and a plot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._convert import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS_SHOWN = 20


class History(Mapping[str, Floats]):
    """A read-only array for each column, with an entry per evaluation.

    The columns are "step", "learning_rate", "train_loss" and "train_NAME" for each metric, which
    are means since the entry before, and with examples to evaluate, "eval_loss" and "eval_NAME".
    `pandas.DataFrame(dict(history))` makes a frame of it.
    """

    def __init__(self, columns: list[str], rows: list[Floats]) -> None:
        """Histories come from `train`."""
        self._columns = columns
        self._table = np.reshape(np.array(rows, np.float64), (len(rows), len(columns)))
        self._table.flags.writeable = False

    def __getitem__(self, name: str) -> Floats:
        if name not in self._columns:
            raise KeyError(f"there is no column {name!r}; there are {', '.join(self._columns)}")
        return self._table[:, self._columns.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History):
            return NotImplemented
        same_numbers = np.array_equal(self._table, other._table, equal_nan=True)
        return self._columns == other._columns and same_numbers

    def plot(self) -> Figure:
        """A Matplotlib figure with a panel for the loss, and one for each metric."""
        from ..fit._drawing import label, new_grid

        names = [name.removeprefix("train_") for name in self if name.startswith("train_")]
        cells = new_grid(len(names), 5, 3.6)
        for name, (figure, cell) in zip(names, cells, strict=True):
            axes = figure.add_subplot(cell)
            for part in ("train", "eval"):
                if f"{part}_{name}" in self:
                    axes.plot(self["step"], self[f"{part}_{name}"], ".-", label=part)
            label(axes, "step", name)
            axes.legend()
        return figure

    def _last_rows(self) -> tuple[str, list[list[str]]]:
        rows = self._table[-MOST_ROWS_SHOWN:]
        caption = f"History of {len(self._table)} evaluations"
        if len(rows) < len(self._table):
            caption += f", of which the last {len(rows)} are shown"
        formats = [".0f" if name == "step" else ".6g" for name in self]
        return caption, [list(map(format, row, formats)) for row in rows]

    def __repr__(self) -> str:
        caption, rows = self._last_rows()
        lines = [self._columns, *rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([caption, *("  ".join(map(str.rjust, line, widths)) for line in lines)])

    def _repr_html_(self) -> str:
        from ..fit._handle import html_table

        caption, rows = self._last_rows()
        return html_table(caption, self, rows)
