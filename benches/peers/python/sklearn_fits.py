"""scikit-learn's and skglm's models, on data that Rust wrote."""

import warnings
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
import skglm
from scipy.sparse import csr_matrix
from sklearn import linear_model
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits
from worker import serve


@cache
def load(folder: str, columns: int, dtype: str) -> tuple[Any, Any]:
    values, targets, indices, offsets = (
        np.fromfile(f"{folder}/{name}")
        for name in ["values", "targets", "indices", "offsets"]
    )
    values = values.astype(dtype)
    if len(offsets) == 0:
        return values.reshape(-1, columns), targets
    parts = (values, indices.astype(np.int32), offsets.astype(np.int32))
    return csr_matrix(parts, shape=(len(targets), columns)), targets


def path(library: str, features: Any, targets: Any, alphas: list[float]) -> list[float]:
    """The last fit of a lasso path with an intercept."""
    if library == "skglm":
        coefficients = skglm.Lasso().path(features, targets, np.array(alphas))[1]
        return list(coefficients[:, -1])
    means, mean = features.mean(axis=0), targets.mean()
    fits = linear_model.lasso_path(features - means, targets - mean, alphas=alphas)[1]
    return [*fits[:, -1], mean - means @ fits[:, -1]]


def fit(model: str, features: Any, targets: Any, settings: Any) -> list[float]:
    """The weights, with the classes of each column together, and then the intercepts."""
    if model.endswith("path"):
        return path(model.split()[0], features, targets, **settings)
    fitted = getattr(linear_model, model)(**settings).fit(features, targets)
    return [*np.ravel(fitted.coef_.T), *np.ravel(fitted.intercept_)]


def answer(
    model: str,
    data: tuple[str, int, str] | None = None,
    settings: Any = None,
    threads: int = 1,
) -> object:
    """The seconds that a fit took, and its variables. Without data, the digits."""
    if data is None:
        features, classes = load_digits(return_X_y=True)
        return [features.ravel().tolist(), classes.tolist()]
    features, targets = load(*data)
    with threadpool_limits(threads):
        start, fits = perf_counter(), 0
        while fits == 0 or perf_counter() - start < 0.05:
            x, fits = fit(model, features, targets, settings), fits + 1
        return [(perf_counter() - start) / fits, [float(entry) for entry in x]]


if __name__ == "__main__":
    # A solver that ends at its default limit is judged by its loss.
    warnings.simplefilter("ignore")
    serve(answer)
