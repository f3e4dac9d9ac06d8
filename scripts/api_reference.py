"""Writes docs/api.md from the installed package's stubs and sources. `make docs` runs it."""

import ast
import importlib.util
from pathlib import Path

PACKAGE = Path(importlib.util.find_spec("einloom").origin).parent
SOURCES = {
    "einloom": ["_core/__init__.pyi", "_dimension.py", "_explanation.py"],
    **{
        f"einloom.{stub.stem}": [f"_core/{stub.name}"]
        for stub in sorted(PACKAGE.glob("_core/[a-z]*.pyi"))
    },
    "einloom.pretrained": ["pretrained.py"],
    "einloom.test_utils": ["test_utils.py"],
}
OPENING = """# API reference

Every public name of the Python package, with its docstring; `make docs` writes this page. `help()`
and the stubs also give the types, and [The language](language.md) groups the operations by family.
[C++](cpp.md) has the same names."""


def signature(name, function):
    arguments = function.args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    for listed in (arguments.posonlyargs, arguments.args):
        listed[:] = [argument for argument in listed if argument.arg != "self"]
    return f"{name}({ast.unparse(arguments)})"


def entries(body):
    """The (name, heading, docstring) of each public function, property, field and alias."""
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if decorators.endswith(".setter") or node.name == "__init__":
                continue
            is_property = decorators == "property"
            heading = node.name if is_property else signature(node.name, node)
            yield node.name, heading, ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            if isinstance(node.value, ast.Name):
                yield name, name, f"Another name for `{node.value.id}`."
            else:
                yield name, name, following and ast.get_docstring(ast.Module([following], []))


def prose(name, docstring, separator):
    if not docstring:
        raise ValueError(f"{name} has no docstring")
    paragraphs = separator.join(" ".join(part.split()) for part in docstring.split("\n\n"))
    # Outside code, these would be Markdown.
    pieces = paragraphs.split("`")
    pieces[::2] = [piece.replace("*", r"\*") for piece in pieces[::2]]
    return "`".join(pieces)


def table(owner, body):
    rows = [
        f"| `{heading}` | " + prose(f"{owner}.{name}", docstring, "<br>").replace("|", r"\|") + " |"
        for name, heading, docstring in sorted(entries(body), key=lambda entry: entry[0])
        if name == "__call__" or not name.startswith("_")
    ]
    return ["\n".join(["| Name | Description |", "|---|---|", *rows])] if rows else []


def describe_class(module, node):
    yield f"### {node.name}"
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            yield f"`{signature(node.name, member)}`"
    yield prose(f"{module}.{node.name}", ast.get_docstring(node), "\n\n")
    bases = [ast.unparse(base).rpartition(".")[2] for base in node.bases]
    if bases:
        yield f"It derives from `{'` and `'.join(bases)}`."
    yield from table(f"{module}.{node.name}", node.body)


def page():
    parts = [OPENING, ", ".join(f"[{name}](#{name.replace('.', '')})" for name in SOURCES)]
    for module, files in SOURCES.items():
        trees = [ast.parse((PACKAGE / file).read_text(encoding="utf-8")) for file in files]
        body = [node for tree in trees for node in tree.body]
        parts += [f"## {module}", prose(module, ast.get_docstring(trees[0]), "\n\n")]
        parts += table(module, body)
        classes = [node for node in body if isinstance(node, ast.ClassDef)]
        for node in sorted(classes, key=lambda node: node.name.lower()):
            parts += describe_class(module, node)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/api.md").write_text(page(), encoding="utf-8")
