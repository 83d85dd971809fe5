"""SciPy's `curve_fit` on four peaks over a sloping background, with its errors."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import curve_fit
from threadpoolctl import threadpool_limits
from worker import serve

REPEATS = 8


def model(x: Any, *p: float) -> Any:
    y = p[12] + p[13] * x
    for k in range(0, 12, 3):
        y += p[k] * np.exp(-0.5 * ((x - p[k + 1]) / p[k + 2]) ** 2)
    return y


def lap(xs: list[float], ys: list[float], start: list[float]) -> object:
    x, y = np.array(xs), np.array(ys)
    with threadpool_limits(1):
        began = perf_counter()
        for _ in range(REPEATS):
            best, _covariance = curve_fit(model, x, y, start)
        seconds = (perf_counter() - began) / REPEATS
    result = float(np.sum((model(x, *best) - y) ** 2))
    return {"seconds": seconds, "result": result, "note": f"Σr² {result:.9e}"}


if __name__ == "__main__":
    serve(lap)
