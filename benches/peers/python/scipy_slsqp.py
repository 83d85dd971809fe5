"""SciPy's SLSQP on a long-only portfolio with a floor on its return."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, minimize
from threadpoolctl import threadpool_limits
from worker import serve


def lap(
    betas: list[float],
    own: list[float],
    returns: list[float],
    floor: float,
    scale: float,
    tolerance: float,
) -> object:
    """Time one solve that minimises `scale` times the variance, with `ftol=tolerance`."""
    beta, diagonal, n = np.array(betas), np.array(own), len(betas)

    def variance(x: Any) -> tuple[float, Any]:
        product = beta * (beta @ x) + diagonal * x
        return scale * float(x @ product), 2 * scale * product

    limits = [
        LinearConstraint(np.ones(n), 1, 1),
        LinearConstraint(returns, floor, np.inf),
    ]
    start, box = np.full(n, 1 / n), Bounds(0, 1)
    with threadpool_limits(1):
        began = perf_counter()
        end = minimize(
            variance,
            start,
            method="SLSQP",
            jac=True,
            bounds=box,
            constraints=limits,
            options={"ftol": tolerance},
        )
        seconds = perf_counter() - began
    return {
        "seconds": seconds,
        "result": float(end.fun / scale),
        "note": f"variance {end.fun / scale:.9f}",
    }


if __name__ == "__main__":
    serve(lap)
