"""The Python end of the pipe: one line of JSON in, one line out."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def send(message: object) -> None:
    print(json.dumps(message), flush=True)


def wait_until_idle() -> None:
    """Outwait OpenMP and BLAS threads, which would spin into the next timing."""
    for _ in range(500):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return
    raise RuntimeError("the worker's threads never went idle")


def serve(task: Callable[..., object]) -> None:
    """Call `task` with each request's fields, until the pipe closes."""
    wait_until_idle()
    send({"reply": None})
    while line := sys.stdin.readline():
        reply = task(**json.loads(line))
        wait_until_idle()
        send({"reply": reply})


def ask(question: object) -> Any:
    """Call back into Rust in the middle of a task."""
    send({"question": question})
    return json.loads(sys.stdin.readline())
