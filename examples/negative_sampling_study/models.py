"""Small recommenders. Each scores (user, item) index tensors, which may broadcast."""

import torch
from torch import nn
from torch.nn import functional as F

EMBEDDING_SIZE = 32


def _create_embedding(count, size=EMBEDDING_SIZE):
    table = nn.Embedding(count, size)
    nn.init.normal_(table.weight, std=0.05)
    return table


class MF(nn.Module):
    """A dot product, with or without user and item biases."""

    def __init__(self, users, items, biases=True):
        super().__init__()
        self.user, self.item = _create_embedding(users), _create_embedding(items)
        self.biases = biases and nn.ModuleList(
            [_create_embedding(users, 1), _create_embedding(items, 1)]
        )

    def forward(self, user, item):
        score = (self.user(user) * self.item(item)).sum(-1)
        if self.biases:
            score = score + (self.biases[0](user) + self.biases[1](item)).squeeze(-1)
        return score


class GMF(nn.Module):
    """A dot product with a learned weight for each dimension."""

    def __init__(self, users, items):
        super().__init__()
        self.user, self.item, self.out = (
            _create_embedding(users),
            _create_embedding(items),
            nn.Linear(EMBEDDING_SIZE, 1),
        )

    def forward(self, user, item):
        return self.out(self.user(user) * self.item(item)).squeeze(-1)


class MLP(nn.Module):
    """Two hidden layers over both embeddings."""

    def __init__(self, users, items):
        super().__init__()
        self.user, self.item = _create_embedding(users), _create_embedding(items)
        self.layers = nn.Sequential(
            nn.Linear(2 * EMBEDDING_SIZE, 32),
            nn.ReLU(),
            nn.Linear(32, 16),
            nn.ReLU(),
            nn.Linear(16, 1),
        )

    def forward(self, user, item):
        features = torch.cat(torch.broadcast_tensors(self.user(user), self.item(item)), -1)
        return self.layers(features).squeeze(-1)


class TwoTower(nn.Module):
    """A small network for each side, then a dot product."""

    def __init__(self, users, items):
        super().__init__()
        self.user, self.item = (
            nn.Sequential(
                _create_embedding(count),
                nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
                nn.ReLU(),
                nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            )
            for count in (users, items)
        )

    def forward(self, user, item):
        return (self.user(user) * self.item(item)).sum(-1)


def compute_cross_entropy(model, user, item, label):
    return F.binary_cross_entropy_with_logits(model(user, item), label.float())


def compute_bpr_loss(model, user, positive, negative):
    return -F.logsigmoid(model(user, positive) - model(user, negative)).mean()


def compute_squared_error(model, user, item, rating):
    return F.mse_loss(model(user, item), rating.float())


#: Name: the model, its loss, and the layout of the rows that it trains on.
MODELS = {
    "mlp": (MLP, compute_cross_entropy, "pointwise"),
    "gmf": (GMF, compute_cross_entropy, "pointwise"),
    "two-tower": (TwoTower, compute_cross_entropy, "pointwise"),
    "mf-bpr": (MF, compute_bpr_loss, "triplet"),
    "svd": (lambda users, items: MF(users, items, biases=False), compute_squared_error, "ratings"),
    "svd-biases": (MF, compute_squared_error, "ratings"),
}
