"""Record PyTorch's optimizers on the Rosenbrock function, in float64.

Run it with PyTorch installed to rewrite torch_trajectories.csv beside it.
"""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch.optim import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from torch.optim.lr_scheduler import (
    CosineAnnealingLR,
    ExponentialLR,
    LRScheduler,
    StepLR,
)

START = (-1.2, 1.0)
STEPS = 50


@dataclass(frozen=True)
class Method:
    optimizer: Callable[[list[torch.Tensor]], Optimizer]
    scheduler: Callable[[Optimizer], LRScheduler] | None = None


MOMENTUM = partial(SGD, lr=2e-4, momentum=0.9)

METHODS = {
    "vanilla": Method(partial(SGD, lr=1e-3)),
    "momentum": Method(MOMENTUM),
    "nesterov": Method(partial(MOMENTUM, nesterov=True)),
    "adam": Method(partial(Adam, lr=0.05)),
    "adam_tuned": Method(
        partial(Adam, lr=0.05, betas=(0.8, 0.99), eps=1e-3, weight_decay=0.1)
    ),
    "amsgrad": Method(partial(Adam, lr=0.05, betas=(0.9, 0.9), amsgrad=True)),
    "adamw": Method(partial(AdamW, lr=0.05, weight_decay=0.1)),
    "rmsprop": Method(partial(RMSprop, lr=0.005)),
    "rmsprop_tuned": Method(
        partial(
            RMSprop,
            lr=0.002,
            alpha=0.9,
            eps=1e-4,
            momentum=0.5,
            centered=True,
            weight_decay=0.1,
        )
    ),
    "adagrad": Method(partial(Adagrad, lr=0.1)),
    "adagrad_tuned": Method(
        partial(
            Adagrad,
            lr=0.1,
            lr_decay=0.01,
            initial_accumulator_value=0.5,
            eps=1e-4,
            weight_decay=0.1,
        )
    ),
    "momentum_step": Method(MOMENTUM, partial(StepLR, step_size=10, gamma=0.5)),
    "momentum_exponential": Method(MOMENTUM, partial(ExponentialLR, gamma=0.95)),
    "momentum_cosine": Method(
        MOMENTUM, partial(CosineAnnealingLR, T_max=STEPS, eta_min=1e-5)
    ),
}


def trajectory(method: Method) -> Iterator[tuple[float, float]]:
    """Yield the point after each step."""
    point = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    optimizer = method.optimizer([point])
    scheduler = method.scheduler(optimizer) if method.scheduler else None
    for _ in range(STEPS):
        x, y = point[0], point[1]
        loss = (1 - x) ** 2 + 100 * (y - x**2) ** 2
        (point.grad,) = torch.autograd.grad(loss, point)
        optimizer.step()
        if scheduler is not None:
            scheduler.step()
        yield point[0].item(), point[1].item()


def main() -> None:
    # Optimizers keep some scalar state in the default type, not the parameter's.
    torch.set_default_dtype(torch.float64)
    with Path(__file__).with_suffix(".csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["method", "step", "x", "y"])
        for name, method in METHODS.items():
            for step, (x, y) in enumerate(trajectory(method), start=1):
                writer.writerow([name, step, repr(x), repr(y)])


if __name__ == "__main__":
    main()
