"""PyTorch's fused optimizer steps."""

from time import perf_counter

import torch
from worker import serve


def lap(rule: str, size: int, steps: int, rate: float, threads: int) -> object:
    torch.set_num_threads(threads)
    x = torch.zeros(size, requires_grad=True)
    x.grad = 0.5 + (torch.arange(size) % 256).float() / 256
    optimizer = (
        torch.optim.Adam([x], lr=rate, fused=True)
        if rule == "Adam"
        else torch.optim.SGD([x], lr=rate, momentum=0.9, fused=True)
    )
    optimizer.step()
    start = perf_counter()
    for _ in range(steps):
        optimizer.step()
    seconds = (perf_counter() - start) / steps
    return {"seconds": seconds, "result": x.detach().double().mean().item()}


if __name__ == "__main__":
    serve(lap)
