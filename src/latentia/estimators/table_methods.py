"""What estimators for any table share: a family for each column, and the table's encoding."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import column_types, diagnosis, inputs, loading, summary
from latentia.estimators.cells import Cells, cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.latent_methods import LatentMethods
from latentia.estimators.loading import Unread
from latentia.estimators.prepared_data import Training, measure, record_columns
from latentia.estimators.sources import Source
from latentia.families import Family, Gaussian, StudentT
from latentia.families.base import TINY


class FittedBlock(NamedTuple):
    columns: list[Any]
    family: Family
    params: Any


class TableMethods(LatentMethods):
    _encoding: Encoding

    def _plan(self, table: Cells, sample_weight: Any) -> Encoding:
        return column_types.plan(table, self.family, sample_weight, weight_type=self.weight_type)

    def _preview(self, X: Any) -> Cells:
        """The cells on which `_plan` decides."""
        return self._pilot(X) if isinstance(X, Source) else cells(X)

    def _pilot(self, source: Source) -> Cells:
        return loading.pilot(source, column_types.most_values(getattr(self, "family", None)))

    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training:
        return self._measure(X, self._preview(X), sample_weight, labels, sums)

    def _measure(
        self, X: Any, table: Cells, sample_weight: Any, labels: Any, sums: bool
    ) -> Training:
        plan = self._plan(table, sample_weight)
        droppable = [
            isinstance(f, Gaussian) and not (f.given or f.prior)
            for f, names in plan.blocks
            for _ in names
        ]
        read = partial(plan.read, owner=type(self).__name__)
        batch = Unread(X, read) if isinstance(X, Source) else plan.encode(table)
        training = measure(
            batch,
            plan.names,
            sample_weight,
            labels,
            np.array(droppable),
            sums,
            weight_type=self.weight_type,
        )
        return replace(training, encoding=plan)

    def _adopt(self, model: Any, params: Any, training: Training) -> list[str]:
        assert training.encoding is not None
        self._encoding, self._redundancy = training.encoding, training.redundancy
        self._show(model, params)
        if any(isinstance(block.family, StudentT) for block in self.blocks_):
            return []
        return diagnosis.far_values(training, "Correct it, or choose the student_t family.")

    def _show(self, model: Any, params: Any) -> None:
        self._keep(model, params, self._encoding, self._redundancy)

    def _keep(self, model: Any, params: Any, plan: Encoding, redundancy: Redundancy) -> None:
        self._model, self._params, self._encoding, self._redundancy = (
            model,
            params,
            plan,
            redundancy,
        )
        record_columns(self, len(plan.all_names), None if plan.library is None else plan.all_names)
        self.n_parameters_ = model.n_parameters(params)
        self.blocks_ = [
            FittedBlock(family.block.names, family, own)
            for family, own in zip(model.family.families, params.components, strict=True)
        ]
        names = {name: family.name for family, group in plan.blocks for name in group}
        self.families_ = {name: names[name] for name in plan.all_names if name in names}
        self.left_out_, self.categories_ = plan.left_out, plan.categories

    @property
    def params_(self) -> Any:
        """The family's parameters; with several blocks, a dict of them by their columns."""
        by_columns = {tuple(block.columns): block.params for block in self.blocks_}
        return by_columns if len(self.blocks_) > 1 else self.blocks_[0].params

    def _summary(self, title: str, unit: str, head: list[list[str]], notes: bool) -> str:
        self._fitted()
        rows = [row for block in self.blocks_ for row in summary.rows(*block, self.categories_)]
        legend = summary.family_lines(self.blocks_)
        if self.left_out_:
            reasons = (f"{summary.printable(name)} ({why})" for name, why in self.left_out_.items())
            legend.append(f"left out: {', '.join(reasons)}")
        legend.append("Cells are mean (standard deviation), a category's share, or a coefficient.")
        kinds = {f.covariance_type for _, f, _ in self.blocks_ if isinstance(f, Gaussian)}
        title += f", {' and '.join(sorted(map(str, kinds)))} covariances" * bool(kinds)
        return summary.describe(self, title, len(self.families_), head + rows, legend, notes, unit)

    def _read(self, X: Any) -> Batch:
        return self._screen(self._encoding.read(X, type(self).__name__, rarest=self._rarest))

    def _rarest(self, name: Any) -> float:
        """The least probability that any component gives to a category of this column."""
        columns, _, params = next(block for block in self.blocks_ if name in block.columns)
        own = params.probabilities[:, columns.index(name), : len(self.categories_[name])]
        return max(float(own.min()), TINY)

    def _has_relations(self) -> bool:
        return super()._has_relations() or bool(self._encoding.constants)

    def _breaches(self, X: Any, batch: Batch) -> Array:
        return super()._breaches(X, batch) + self._encoding.breaches(X)

    def _read_row(self, row: Any) -> Batch:
        """One row: a value, a sequence in the columns' order, a dict by column, or None."""
        names = self._encoding.all_names
        if isinstance(row, Mapping) or (hasattr(row, "keys") and self._names):
            row = dict(row)
            inputs.require_columns(self._encoding.names, list(row))
        else:
            values = [None] * len(names) if row is None else np.array(row, object, ndmin=1)
            inputs.match_by_position(None, len(names), None, len(values), type(self).__name__)
            row = dict(zip(names, values, strict=True))
        columns = {name: np.array([row[name]], object) for name in self._encoding.names}
        return self._screen(self._encoding.encode(Cells(dict(columns), None)))

    def _screen(self, batch: Batch) -> Batch:
        """The rows, with anything that the model cannot know of as missing."""
        return batch

    def _filled(self, X: Any, batch: Batch, filled: Array) -> Any:
        return self._encoding.fill(X, batch, filled)

    def _table(self, X: Array, decode: bool = True) -> Any:
        return self._encoding.table(X, decode=decode)
