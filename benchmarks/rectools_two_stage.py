"""RecTools' two-stage model, as a peer for backtest.py. It needs NumPy 1, so its own environment.

python benchmarks/rectools_two_stage.py HISTORY.parquet SIZE OUTPUT.parquet

Recent popularity, item-to-item neighbors and PureSVD each give 50 candidates, and a CatBoost ranker
learns from their ranks and scores on the history's last period.
"""

import sys
from datetime import timedelta

import pandas as pd
from catboost import CatBoostRanker
from implicit.nearest_neighbours import TFIDFRecommender
from rectools.dataset import Dataset
from rectools.model_selection import LastNSplitter, TimeRangeSplitter
from rectools.models import ImplicitItemKNNWrapperModel, PopularModel, PureSVDModel
from rectools.models.ranking import (
    CandidateGenerator,
    CandidateRankingModel,
    CatBoostReranker,
    PerUserNegativeSampler,
)


def main(history_path, size, output_path):
    names = {"user": "user_id", "item": "item_id", "timestamp": "datetime"}
    events = pd.read_parquet(history_path).rename(columns=names).assign(weight=1.0)
    if not pd.api.types.is_datetime64_any_dtype(events.datetime):
        events["datetime"] = pd.to_datetime(events.datetime, unit="s")
    events["datetime"] = events.datetime.astype("datetime64[ns]")
    dataset, removes_seen = Dataset.construct(events), size.isdecimal()
    if removes_seen:
        splitter, period = LastNSplitter(int(size), 1), None
    else:
        splitter = TimeRangeSplitter(size.upper(), 1, filter_already_seen=False)
        period = timedelta(days=int(size[:-1]))
    first_stage = (
        PopularModel(period=period),
        ImplicitItemKNNWrapperModel(TFIDFRecommender(K=100)),
        PureSVDModel(factors=64, random_state=0),
    )
    ranker = CatBoostRanker(iterations=200, verbose=False, random_seed=0, allow_writing_files=False)
    model = CandidateRankingModel(
        [CandidateGenerator(generator, 50, True, True) for generator in first_stage],
        splitter,
        CatBoostReranker(ranker),
        PerUserNegativeSampler(n_negatives=30, random_state=0),
    )
    model.fit(dataset)
    lists = model.recommend(events.user_id.unique(), dataset, 10, filter_viewed=removes_seen)
    lists[["user_id", "item_id", "rank"]].to_parquet(output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
