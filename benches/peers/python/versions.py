"""Names the installed peers."""

from importlib.metadata import version

from worker import serve


def versions() -> str:
    names = ["torch", "optax", "jax", "scikit-learn", "scipy", "numpy"]
    return ", ".join(f"{name} {version(name)}" for name in names)


if __name__ == "__main__":
    serve(versions)
