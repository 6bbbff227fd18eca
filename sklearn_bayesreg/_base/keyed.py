"""The state of estimators whose statistics are totals by key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._input.labels import class_positions
from .._input.layout import Layout
from .._input.stream import Stream
from .._input.targets import wider_classes
from .._input.weights import Weighting
from .._solver.prior import Prior
from .._typing import Array
from ..families._regression import RegressionFamily
from ..regularizer import ConjugateRegularizer
from .stateful import check_match


@dataclass
class KeyedState:
    family: RegressionFamily
    layout: Layout
    prior: Prior
    regularizer: ConjugateRegularizer | None
    classes: Array | None
    weighting: Weighting

    def merged(self, other: Self) -> Self:
        pairs = zip(self._streams(), other._streams(), strict=True)
        check_match(
            family=(self.family, other.family),
            categorical_features=([*self.layout.terms.values()], [*other.layout.terms.values()]),
            exposure=(self.layout.exposure, other.layout.exposure),
            **self.prior.differences(other.prior),
        )
        classes, streams = wider_classes(self.classes, other.classes), []
        for own, others in pairs:
            own, others = self._relabelled(own, classes), other._relabelled(others, classes)
            own.check_keys_match(others, self.layout.key_names())
            streams.append(own + others)
        weighting = self.weighting.merged(other.weighting)
        return self._with_streams(streams, classes=classes, weighting=weighting)

    def continued(self, batch: Self) -> Self:
        return replace(self, prior=batch.prior, regularizer=batch.regularizer).merged(batch)

    def scaled(self, factor: float) -> Self:
        streams = [stream.scaled(factor) for stream in self._streams()]
        return self._with_streams(streams, weighting=self.weighting.scaled(factor))

    def _streams(self) -> Sequence[Stream]:
        raise NotImplementedError

    def _with_streams(self, streams: Sequence[Stream], **changes: Any) -> Self:
        raise NotImplementedError

    def _relabelled(self, stream: Stream, classes: Array | None) -> Stream:
        if classes is None or self.classes is None or np.array_equal(classes, self.classes):
            return stream
        positions = class_positions(self.classes, classes)
        return stream.relabelled(positions, len(classes), self.family.vector)


def needs_rows_message(family: RegressionFamily) -> str:
    name = family.row_parameter
    return (
        f"Learning {name} needs the rows themselves, but partial_fit, merge, decay and query "
        f"engines have only totals. Give {name} a number, such as the {name}_ of a fit to a sample."
    )
