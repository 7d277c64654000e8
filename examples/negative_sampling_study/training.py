"""Training with early stopping, on users and items numbered from 0."""

import copy
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from loader import iterate_batches
from models import MODELS

#: Every run takes the same number of steps per epoch, so more negatives mean larger batches.
STEPS_PER_EPOCH, MAX_EPOCHS, EARLY_STOPPING_EPOCHS = 64, 25, 3
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.5
VALIDATION_USERS, LIST_LENGTH = 250, 100


@dataclass
class Data:
    """`train` and `valid` have the columns user and item."""

    users: int
    items: int
    train: pd.DataFrame
    valid: pd.DataFrame

    def select_top_items(self, score, users, length):
        """Return the `length` best unseen items of each of `users`."""
        parts = []
        for batch in np.array_split(users, max(1, len(users) * self.items // 100_000)):
            with torch.no_grad():
                scores = score(torch.tensor(batch)[:, None], torch.arange(self.items)[None]).clone()
            seen = self.train[self.train.user.isin(batch)]
            scores[np.searchsorted(batch, seen.user), seen.item.to_numpy()] = -torch.inf
            best = scores.topk(min(length, self.items))
            rows = {"user": batch.repeat(best.indices.shape[1]), "item": best.indices.ravel()}
            parts.append(pd.DataFrame(rows | {"score": best.values.ravel()}))
        return pd.concat(parts).query("score > -inf")

    def build_table(self, score):
        """Return a model's top-N table."""
        return self.select_top_items(score, np.arange(self.users), LIST_LENGTH)

    def count_validation_hits(self, score):
        """Count the held-out pairs in the top 20 of a sample of users."""
        users = np.arange(0, self.users, max(1, self.users // VALIDATION_USERS))
        return len(self.select_top_items(score, users, 20).merge(self.valid, on=["user", "item"]))


def train_model(name, data, rows_of_epoch, seed):
    """Return the model of the best epoch, and the cost. `rows_of_epoch` returns NumPy columns."""
    torch.manual_seed(seed)
    build, loss, layout = MODELS[name]
    model, rng = build(data.users, data.items), np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    best, best_hits, best_epoch, seconds = None, -1, 0, 0.0
    for epoch in range(MAX_EPOCHS):
        rows, start_time = rows_of_epoch(epoch), time.process_time()
        for columns in iterate_batches(rows, len(rows[0]) / STEPS_PER_EPOCH, rng):
            optimizer.zero_grad()
            loss(model, *map(torch.from_numpy, columns)).backward()
            optimizer.step()
        seconds += time.process_time() - start_time
        if (hits := data.count_validation_hits(model)) > best_hits:
            best, best_hits, best_epoch = copy.deepcopy(model), hits, epoch
        # The first epochs learn only popularity, so the hits plateau.
        if epoch - best_epoch >= EARLY_STOPPING_EPOCHS and (epoch >= 8 or layout == "ratings"):
            break
    return best, {"epochs": epoch + 1, "seconds": seconds}
