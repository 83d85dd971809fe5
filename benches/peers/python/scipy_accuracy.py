"""SciPy's defaults on an objective that Rust evaluates.

Numbers cross the pipe as text, because JSON has no infinity or NaN.
"""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import minimize
from worker import ask, serve


def as_text(x: Any) -> list[str]:
    return [repr(float(entry)) for entry in x]


def value_and_gradient(x: Any) -> tuple[float, Any]:
    value, *gradient = map(float, ask(as_text(x)))
    return value, np.array(gradient)


def value(x: Any) -> float:
    return value_and_gradient(x)[0]


def solve(method: str, start: list[float], exact: bool) -> object:
    objective = value_and_gradient if exact else value
    end = minimize(objective, start, jac=exact or None, method=method)
    return [as_text(end.x), int(end.nit), bool(end.success)]


if __name__ == "__main__":
    # Trial steps often overflow on these problems, and the score shows what came of it.
    warnings.simplefilter("ignore", RuntimeWarning)
    serve(solve)
