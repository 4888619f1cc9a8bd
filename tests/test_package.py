import ast
import inspect
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeAliasType, get_args, get_origin, get_type_hints

import grimp

import leadline

ROOT = Path(__file__).resolve().parents[1]


def test_type_checking_imports_match_exports():
    nodes = ast.walk(ast.parse(inspect.getsource(leadline)))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    declared = {name.asname: node.module for node in imports for name in node.names if name.asname}
    assert declared.keys() == set(leadline.__all__)
    for name, module in declared.items():
        assert getattr(leadline, name) is getattr(sys.modules[module], name)


def list_annotations(value):
    """List a function's annotations, or a class's public fields and properties.

    Methods are included for the classes that users call or implement.
    """
    if isinstance(value, TypeAliasType):
        return [value]
    owners = [value]
    if isinstance(value, type):
        members = [member for name, member in inspect.getmembers(value) if name[0] != "_"]
        owners += [member.fget for member in members if isinstance(member, property)]
        if value.__name__ in ("Corpus", "Model", "Task", "Glossary"):
            owners += filter(inspect.isroutine, members)
    hints = [item for owner in owners for item in get_type_hints(owner).items()]
    return [annotation for name, annotation in hints if name[0] != "_"]


def find_annotated_types(values):
    """Return Leadline's classes that the annotations of `values` refer to, transitively."""
    classes = set()
    pending = [annotation for value in values for annotation in list_annotations(value)]
    while pending:
        annotation = pending.pop()
        pending += annotation if isinstance(annotation, list) else get_args(annotation)
        origin = get_origin(annotation) or annotation
        if isinstance(origin, TypeAliasType):
            pending.append(origin.__value__)
        elif isinstance(origin, type) and origin.__module__.startswith("leadline."):
            pending += [] if origin in classes else list_annotations(origin)
            classes.add(origin)
    return classes


def test_annotated_types_are_exported():
    exports = [getattr(leadline, name) for name in leadline.__all__]
    classes = find_annotated_types(exports)
    assert {leadline.Answer, leadline.Citation, leadline.Evidence, leadline.Workload} <= classes
    assert classes - set(exports) == set()


def test_import_loads_no_submodule():
    code = "import sys, leadline; sys.exit(any(m.startswith('leadline.') for m in sys.modules))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_star_import_does_not_need_torch():
    code = "import sys; from leadline import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dry_run_does_not_import_torch(tmp_path):
    (tmp_path / "a.txt").write_text("The ferry leaves at dawn. " * 2000)
    code = (
        "import sys; from leadline.cli.main import run;"
        "assert run(['ask', 'When does the ferry leave?', sys.argv[1], '--dry-run']) == 0;"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, capture_output=True)


def expand_braces(pattern):
    prefix, brace, rest = pattern.partition("{")
    alternatives, _, suffix = rest.partition("}")
    return [prefix + name + suffix for name in alternatives.split(",")] if brace else [pattern]


def find_import_closure(graph, modules):
    """Includes imports inside functions, and the parent packages that an import executes."""
    closure, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) and module not in closure:
            closure.add(module)
            pending += [module.rpartition(".")[0], *graph.find_modules_directly_imported_by(module)]
    return closure


def test_python_3_12_target_covers_engine_imports():
    graph = grimp.build_graph("leadline", exclude_type_checking_imports=True, cache_dir=None)
    modules = graph.find_descendants("leadline.engine")
    for script in (ROOT / "benchmarks/engine").glob("*.py"):
        if script.name != "extension.py":  # It runs `extend` and `probe`, so it needs Python 3.14.
            nodes = ast.walk(ast.parse(script.read_bytes()))
            modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ruff = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]
    targets = ruff["per-file-target-version"]
    patterns = [glob for key in targets if targets[key] == "py312" for glob in expand_braces(key)]
    closure = find_import_closure(graph, modules & graph.modules)
    assert "leadline.core.errors" in closure
    for module in closure:
        stem = f"src/{module.replace('.', '/')}"
        path = f"{stem}/__init__.py" if (ROOT / stem).is_dir() else f"{stem}.py"
        assert any(fnmatch(path, pattern) for pattern in patterns), f"{path} must target py312"


def test_commands_import_only_what_they_use(tmp_path):
    (tmp_path / "a.txt").write_text("The ferry leaves at dawn.")
    code = (
        "import sys; from leadline.cli.main import run;"
        "assert run(['profiles']) == 0 and 'numpy' not in sys.modules;"
        "assert run(['index', sys.argv[1]]) == 0 and 'urllib.request' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, capture_output=True)
