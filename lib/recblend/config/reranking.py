"""The options of `candidates`, and the stored form of tuned trees."""

import re
import zlib
from typing import Self

from pydantic import Field, model_validator

from recblend.config.base import Fraction, Name, Options, declare_option
from recblend.config.common import Depth
from recblend.config.retrieval import SourceOptions
from recblend.config.tables import InputList, SingleInput


class FeatureOptions(SourceOptions):
    """The inputs of a reranker, beside the lists and the history."""

    features: InputList = declare_option(
        [],
        "Your own numbers and categories for trees, by user, item or both.",
        "PATH",
        repeatable=True,
    )
    max_truth_in_history: Fraction = declare_option(
        0.95, "Largest share of the truth's pairs that --history may hold.", "SHARE"
    )


class Reranker(Options):
    """Tuned trees, as a recipe stores them."""

    #: The number of users who had lists in tuning.
    users: int = Field(ge=1)
    features: list[Name]
    #: The values of each categorical feature. The trees know a value by its index.
    categories: dict[Name, list[str]] = Field({}, exclude=True)
    checksum: int
    #: In LightGBM's text format.
    model: str = Field(exclude=True, repr=False)

    @staticmethod
    def compute_checksum(model: str) -> int:
        """Return the checksum of `model`. LightGBM can crash on a damaged one."""
        return zlib.crc32(model.encode())

    def list_used_features(self) -> list[str]:
        """Return the features that some tree splits on."""
        indices = set(" ".join(re.findall(r"^split_feature=(.*)$", self.model, re.M)).split())
        return [name for index, name in enumerate(self.features) if str(index) in indices]

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        header = f"max_feature_idx={len(self.features) - 1}\n"
        if self.checksum != self.compute_checksum(self.model) or header not in self.model:
            raise ValueError("the trees were edited or cut short. Restore the file, or tune again.")
        return self


class CandidateOptions(FeatureOptions):
    """Write each user's candidate items, with features for a reranker."""

    heading = "Candidates"
    depth: Depth | None = declare_option(None, "Ranks used from each model; by default all.", "N")
    truth: SingleInput | None = declare_option(None, "Held-out pairs, for a label column.", "PATH")
