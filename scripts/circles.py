#!/usr/bin/env python3
"""Fails if some Rust files or folders of one crate import each other in a circle.

A file imports the module that a path names, even if that module only re-exports the item. So a child imports from
its siblings, and not through its parent. Tests may import anything.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from os.path import commonprefix
from pathlib import Path

Module = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//[^\n]*|\'\\?.\'|r(#*)".*?"\1|"(?:\\.|[^"\\])*"', re.DOTALL)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*mod (\w+);")
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(#\[[^\]]*\]\s*)*mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"\buse\s+([^;]+);")
PATH = re.compile(r"(?<![\w:$])(?:\w+::)+\w+")
INNERMOST_BRACES = re.compile(r"((?:\w+::)*)\{([^{}]*)\}")


def module_of(file: Path, root: Path) -> Module:
    parts = file.relative_to(root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts


def paths_in(code: str) -> Iterator[str]:
    """The paths in `use` declarations, with their braces expanded, and those in expressions and types."""

    def expand(group: re.Match[str]) -> str:
        return ",".join(group[1] + path.strip() for path in group[2].split(",") if path.strip())

    for tree in USE.findall(code):
        while "{" in tree:
            tree = INNERMOST_BRACES.sub(expand, tree)
        yield from (path.split()[0] for path in tree.split(","))
    yield from PATH.findall(USE.sub("", code))


def imported(path: str, importer: Module, modules: set[Module]) -> Module | None:
    """The module of this crate that `path` leads into, if any."""
    names = path.split("::")
    if names[0] not in ("crate", "self", "super") and (*importer, names[0]) not in modules:
        return None
    module = importer
    for name in names:
        if name == "crate":
            module = ()
        elif name == "super":
            module = module[:-1]
        elif (*module, name) in modules:
            module = (*module, name)
        elif name != "self":
            break
    return module


def name_at(module: Module, depth: int) -> str:
    """The file or subfolder that holds `module` in its ancestor at `depth`. The ancestor's own file is `.`."""
    return "/".join((*module, ".")[: depth + 1])


def circle_in(root: Path) -> list[str]:
    code = {module_of(file, root): COMMENT_OR_STRING.sub("", file.read_text()) for file in root.rglob("*.rs")}
    tests = {(*module, name) for module, text in code.items() for name in TEST_MODULE.findall(text)}
    imports: dict[str, set[str]] = defaultdict(set)
    for importer in code.keys() - tests:
        for path in paths_in(INLINE_TESTS.sub("", code[importer])):
            target = imported(path, importer, set(code))
            if target is None or target == importer or target in tests:
                continue
            depth = len(commonprefix([importer, target]))
            imports[name_at(target, depth)].add(name_at(importer, depth))
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def main() -> int:
    manifests = subprocess.check_output(["git", "ls-files", "*Cargo.toml"], text=True).split()
    circles = {root: circle_in(root) for root in (Path(manifest).parent / "src" for manifest in manifests)}
    for root, circle in circles.items():
        if circle:
            print(f"error: a circle of imports in {root}: {' -> '.join(circle)}", file=sys.stderr)
    return int(any(circles.values()))


if __name__ == "__main__":
    sys.exit(main())
