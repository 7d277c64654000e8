"""The items, as each process that draws holds them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from recblend.kernels.ragged import Array, Floats, Ints
from recblend.sampling.draws import CumulativeWeights


@dataclass(frozen=True)
class Catalog:
    """All items that are drawable or positive. The drawable ones have slots, in the same order."""

    ids: pa.Array
    #: The index in `ids` of the item in each slot.
    slot_items: Ints
    #: Each item's weight, or None if all are equal.
    item_weights: Floats | None = None
    #: In time-aware sampling, the ascending times from which each slot's item exists.
    slot_times: Array | None = None

    @cached_property
    def item_slots(self) -> Ints:
        """Each item's slot, or -1."""
        slots = np.full(len(self.ids), -1)
        slots[self.slot_items] = np.arange(len(self.slot_items))
        return slots

    @cached_property
    def weights(self) -> CumulativeWeights:
        """The weights of the slots."""
        weights = None if self.item_weights is None else self.item_weights[self.slot_items]
        return CumulativeWeights(len(self.slot_items), weights)

    def compute_masses(self, items: Ints) -> Array:
        """Return the mass that each item has in `weights`, or would have if it were drawable."""
        if self.item_weights is None:
            return np.ones(len(items))
        return self.weights.convert_weights(self.item_weights[items])

    def count_slots(self, times: Array) -> Ints:
        """Return how many slots exist at each time."""
        assert self.slot_times is not None
        return np.searchsorted(self.slot_times, times, "right")
