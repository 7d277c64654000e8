"""Each package imports only from the rows below it."""

import ast

from helpers import ROOT

PACKAGE = ROOT / "lib" / "recblend"
LAYERS = [
    "cli",
    "api",
    "reporting",
    "tuning",
    "fusion",
    "reranking",
    "evaluation retrieval sampling splitting",
    "context ranking",
    "tables",
    "backends",
    "kernels storage",
    "config",
    "plan",
    "sql errors __version__",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
HOMES = {"duckdb": "duckdb", "deltalake": "duckdb", "pyspark": "spark", "py4j": "spark"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down_and_each_engine_keeps_its_package():
    wrong = []
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        path = file.relative_to(PACKAGE).with_suffix("").parts
        for name in imports(file):
            upward = (
                name[0] == "recblend" and name[1] != path[0] and DEPTH[name[1]] <= DEPTH[path[0]]
            )
            astray = name[0] in HOMES and path[:2] != ("backends", HOMES[name[0]])
            if upward or astray:
                wrong.append(f"{'/'.join(path)} imports {'.'.join(name)}")
    assert not wrong
