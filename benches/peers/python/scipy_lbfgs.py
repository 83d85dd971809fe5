"""SciPy's L-BFGS-B on the quadratic of src/quadratic.rs, restated in NumPy."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from worker import serve


def lap(
    size: int, condition: float, iterations: int, repeats: int, threads: int
) -> object:
    curvatures = np.geomspace(1.0, 1.0 / condition, size)

    def quadratic(x: Any) -> tuple[float, Any]:
        gradient = curvatures * x
        # Not `@`, which would wake NumPy's BLAS threads to compete with SciPy's.
        return float(np.einsum("i,i", gradient, x)) / 2, gradient

    x = np.ones(size)
    options = {"maxcor": 10, "maxiter": iterations, "ftol": 0.0, "gtol": 0.0}
    with threadpool_limits(threads):
        start = perf_counter()
        for _ in range(repeats):
            end = minimize(quadratic, x, jac=True, method="L-BFGS-B", options=options)
        seconds = (perf_counter() - start) / (repeats * iterations)
    if end.nit != iterations:
        raise RuntimeError(f"SciPy took {end.nit} of {iterations} iterations")
    return {"seconds": seconds, "result": end.fun, "note": f"{end.nfev} evaluations"}


if __name__ == "__main__":
    serve(lap)
