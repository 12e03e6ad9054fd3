"""The formats that E2B adds to a result: `data` for a table, `chart` for a figure, and `json`."""
from __future__ import annotations

import contextlib
import json
import sys
from importlib.machinery import PathFinder
from typing import Any, Callable

from .charts import VALUES_MAX, describe_figure, plain


def describe_table(table: Any) -> Any:
    names = [str(name) for name in table.columns]
    if table.size > VALUES_MAX or len(set(names)) < len(names):
        return None
    return {name: [plain(value) for value in table.iloc[:, number]]
            for number, name in enumerate(names)}


def describe_container(container: Any) -> Any:
    return json.loads(json.dumps(container, allow_nan=False))


def bundle_of(kind: str, describe: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    def bundle(value: Any) -> dict[str, Any]:
        # The result has its text or its picture anyway, and the cell itself did not fail.
        with contextlib.suppress(Exception):
            description = describe(value)
            if description is not None:
                return {kind: description}
        return {}

    return bundle


class PillowFinder:
    """Has Image.show display its picture. Pillow would prefer any viewer that is on PATH."""

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "PIL.ImageShow" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                if hasattr(module, "IPythonViewer"):
                    module.register(module.IPythonViewer, 0)

            spec.loader.exec_module = load_and_register
        return spec


def register(shell: Any) -> None:
    """By name, so that neither pandas nor matplotlib is imported for it."""
    sys.meta_path.insert(0, PillowFinder())
    formatter = shell.display_formatter.mimebundle_formatter
    for module in "pandas", "pandas.core.frame":
        formatter.for_type_by_name(module, "DataFrame", bundle_of("e2b/data", describe_table))
    formatter.for_type_by_name("matplotlib.figure", "Figure",
                               bundle_of("e2b/chart", describe_figure))
    for container in dict, list:
        formatter.for_type(container, bundle_of("application/json", describe_container))
