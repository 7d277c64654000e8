"""The outputs of real recommender libraries as inputs. A test skips without its library."""

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLE
from scipy import sparse

import recblend

LOG, TRUTH = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("log", "truth"))
ROWS, USER_IDS = pd.factorize(LOG.user)
COLUMNS, ITEM_IDS = pd.factorize(LOG.item)
MATRIX = sparse.csr_matrix((np.ones(len(LOG), np.float32), (ROWS, COLUMNS)))
RENAMED = {"user": "user_id", "item": "item_id"}


def collect_lists(top):
    ordered = top.sort_values("rank")
    return ordered.groupby(top.columns[0])[top.columns[1]].agg(list).to_dict()


@pytest.mark.filterwarnings("ignore:OpenBLAS")
def test_implicit_arrays_lose_their_padding_and_seen_items():
    als = pytest.importorskip("implicit.cpu.als")
    model = als.AlternatingLeastSquares(factors=8, iterations=3, random_state=0)
    model.fit(MATRIX, show_progress=False)
    users, depth = np.arange(len(USER_IDS)), len(ITEM_IDS) + 5
    items, scores = model.recommend(users, MATRIX, N=depth)
    table = recblend.from_arrays(items, scores, USER_IDS, ITEM_IDS)
    assert len(table) == len(USER_IDS) * len(ITEM_IDS) - MATRIX.nnz
    assert table.merge(LOG, on=["user", "item"]).empty
    expected = {user: list(ITEM_IDS[row[:10]]) for user, row in zip(USER_IDS, items, strict=True)}
    assert collect_lists(recblend.ensemble({"als": table})) == expected
    dense = recblend.from_scores(model.user_factors @ model.item_factors.T, depth)
    top = recblend.ensemble({"als": dense}, seen=MATRIX).sort_values(["user", "rank"])
    assert (top.item.to_numpy() == items[:, :10].ravel()).mean() > 0.99  # float32 rounding


@pytest.mark.filterwarnings("ignore:Method expects CSR")
def test_implicit_neighbors_pad_with_negative_indices():
    model = pytest.importorskip("implicit.nearest_neighbours").CosineRecommender(K=3)
    matrix = MATRIX.astype(np.float64)
    model.fit(matrix, show_progress=False)
    items, scores = model.recommend(np.arange(20), matrix[:20], N=100)
    assert (items == -1).any()
    expected = {user: list(model.recommend(user, matrix[user], N=100)[0]) for user in range(20)}
    assert collect_lists(recblend.from_arrays(items, scores)) == expected


def test_lenskit_collections_give_lenskits_own_recall():
    lenskit = pytest.importorskip("lenskit")
    from lenskit.basic import PopScorer
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.metrics import Recall

    pipeline = lenskit.topn_pipeline(PopScorer(), n=10)
    pipeline.train(from_interactions_df(LOG[["user", "item"]].rename(columns=RENAMED)))
    truth = ItemListCollection.from_df(TRUTH.rename(columns=RENAMED), "user_id")
    users = [key.user_id for key, _ in truth]
    lists = {user: lenskit.recommend(pipeline, user) for user in users}
    collection = ItemListCollection.from_dict(lists, "user_id")
    expected = np.mean([Recall(10).measure_list(lists[key.user_id], items) for key, items in truth])
    metrics = recblend.evaluate({"popular": collection}, truth, metrics="recall_capped")
    assert metrics.iloc[0, 0] == pytest.approx(expected)
    expected_lists = {user: list(items.ids()) for user, items in lists.items()}
    assert collect_lists(recblend.ensemble(collection)) == expected_lists


def test_rectools_frames_give_rectools_own_recall():
    pytest.importorskip("rectools")
    from rectools.dataset import Dataset
    from rectools.metrics import Recall
    from rectools.models import EASEModel

    log = LOG[["user", "item"]].rename(columns=RENAMED).assign(weight=1, datetime="2027-01-01")
    dataset, truth = Dataset.construct(log), TRUTH.rename(columns=RENAMED)
    model = EASEModel().fit(dataset)
    table = model.recommend(USER_IDS, dataset, k=10, filter_viewed=True)
    metrics = recblend.evaluate({"ease": table}, truth, seen=log)
    assert metrics.loc["ease", "recall@10"] == pytest.approx(Recall(k=10).calc(table, truth))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    matrix = torch.tensor([[1.0, 3.0, 2.0], [5.0, 4.0, 6.0]], requires_grad=True)
    matrix = matrix.to(getattr(torch, dtype))
    matrix = matrix.masked_fill(matrix == 3, -torch.inf)
    matrix = matrix.masked_fill(matrix == 6, torch.finfo(matrix.dtype).min)
    scores, items = torch.topk(matrix, 3)
    table = recblend.from_arrays(items, scores, torch.tensor([7, 8]))
    assert collect_lists(table) == {7: [2, 0], 8: [0, 1]}
    assert table.equals(recblend.from_scores(matrix, 3, [7, 8]))


def test_faiss_distances():
    index = pytest.importorskip("faiss").IndexFlatL2(1)
    index.add(np.array([[0], [1], [5]], np.float32))
    distances, items = index.search(np.array([[4], [0]], np.float32), 5)
    table = recblend.from_arrays(items, distances, lower_is_better=True)
    top = recblend.ensemble({"knn": table}, method="zscore")
    assert collect_lists(top) == {0: [2, 1, 0], 1: [0, 1, 2]}
