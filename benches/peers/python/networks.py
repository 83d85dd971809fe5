"""Adam on a network with one hidden layer, in PyTorch and scikit-learn."""

import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn_fits import load
from threadpoolctl import threadpool_limits
from worker import serve

HIDDEN = 128


def by_torch(x: Any, y: Any, size: int, epochs: int) -> Callable[[], float]:
    """Trains, and returns a way to get the loss."""
    torch.manual_seed(0)
    x, y = torch.from_numpy(x), torch.from_numpy(y).long()
    network = torch.nn.Sequential(
        torch.nn.Linear(x.shape[1], HIDDEN),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN, 10),
    )
    adam = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(size):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            adam.step()
    return lambda: float(torch.nn.functional.cross_entropy(network(x), y))


def by_scikit_learn(x: Any, y: Any, size: int, epochs: int) -> Callable[[], float]:
    model = MLPClassifier(
        [HIDDEN], alpha=0.0, batch_size=size, max_iter=epochs, random_state=0
    ).fit(x, y)
    return lambda: float(log_loss(y, model.predict_proba(x)))


def lap(
    library: str, data: tuple[str, int, str], size: int, epochs: int, threads: int
) -> object:
    x, y = load(*data)
    train = by_torch if library == "PyTorch" else by_scikit_learn
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        start = perf_counter()
        loss = train(x, y, size, epochs)
        seconds = (perf_counter() - start) / epochs
    return {"seconds": seconds, "result": loss(), "note": f"loss {loss():.4f}"}


if __name__ == "__main__":
    # Every run is meant to end at its limit of epochs.
    warnings.simplefilter("ignore")
    serve(lap)
