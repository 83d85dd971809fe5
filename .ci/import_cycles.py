"""Fails if files of src import each other in a cycle. A re-export is not an import."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

SOURCE_DIRECTORY = Path(__file__).parent.parent / "src"
COMMENT_OR_TESTS = re.compile(
    r"//[^\n]*|^#\[cfg\(test\)\]\nmod \w+ \{.*", re.MULTILINE | re.DOTALL
)
RE_EXPORT = re.compile(r"\bpub(\([^)]*\))? use [^;]*;")
PATH = re.compile(r"\b(?:crate|super)(?=::)(?:::\w+)*(?:::\{[^;]*\})?")
INNERMOST_GROUP = re.compile(r"([\w:]+)::\{([^{}]*)\}")
DEFINITION = re.compile(
    r"^(?:pub(?:\([^)]*\))? )?(?:const )?(?:fn|struct|enum|trait|type|const|static) (\w+)",
    re.MULTILINE,
)


def read_modules() -> dict[Module, str]:
    """Returns each module's code, without its comments, tests and re-exports."""
    modules = {}
    for file in SOURCE_DIRECTORY.glob("*/**/*.rs"):
        parts = file.relative_to(SOURCE_DIRECTORY).with_suffix("").parts
        module = parts[:-1] if parts[-1] == "mod" else parts
        modules[module] = RE_EXPORT.sub("", COMMENT_OR_TESTS.sub("", file.read_text()))
    return modules


def expand_group(group: re.Match[str]) -> str:
    """Rewrites `a::{b, c}` as `a::b,a::c`."""
    return ",".join(f"{group[1]}::{name}" for name in re.findall(r"[\w:]+", group[2]))


def find_paths(module: Module, code: str) -> Iterator[Module]:
    """Yields the absolute path of each item or module of the crate that `code` names."""
    child_imports = re.findall(r"^use (\w+::[^;]*);", code, re.MULTILINE)
    trees = PATH.findall(code) + [f"self::{tree}" for tree in child_imports]
    roots = {"crate": (), "super": module[:-1], "self": module}
    for tree in trees:
        while INNERMOST_GROUP.search(tree):
            tree = INNERMOST_GROUP.sub(expand_group, tree)
        for path in tree.split(","):
            root, *segments = path.split("::")
            if root in roots:
                yield (*roots[root], *segments)


def find_definition(path: Module, items: dict[Module, set[str]]) -> Module | None:
    """Returns the module that defines the item at `path`, following re-exports."""
    length = max((n for n in range(len(path) + 1) if path[:n] in items), default=0)
    parent = path[:length]
    if length in (0, len(path)):
        return parent or None
    candidates = (module for module in sorted(items) if module[:length] == parent)
    return next(
        (module for module in candidates if path[length] in items[module]), None
    )


def main() -> None:
    modules = read_modules()
    items = {module: set(DEFINITION.findall(code)) for module, code in modules.items()}
    imports = {}
    for module, code in modules.items():
        definitions = (
            find_definition(path, items) for path in find_paths(module, code)
        )
        imports[module] = {found for found in definitions if found and found != module}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        sys.exit("import cycle: " + " <- ".join("::".join(m) for m in error.args[1]))


if __name__ == "__main__":
    main()
