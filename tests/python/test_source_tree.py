"""Holds the sources to the rules of docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "src/einloom"
FILES = {
    path.relative_to(SOURCES).as_posix(): path.read_text(encoding="utf-8")
    for path in SOURCES.rglob("*")
    if path.suffix in (".h", ".cpp", ".cu", ".cuh")
}


def own_includes(name):
    return re.findall(r'^#include "einloom/(.*)"', FILES[name], re.MULTILINE)


def layers():
    """By folder, all those that it may include: its row's, theirs, and so on."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    table = page.split("## Layers")[1].split("\n## ")[0]
    allowed = {}
    for folder, cell in re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", table, re.MULTILINE):
        named = list(allowed) if "all of the above" in cell else re.findall(r"[\w/]+", cell)
        allowed[folder] = {folder}.union(*(allowed[other] for other in named))
    return allowed


def test_each_folder_includes_only_what_the_architecture_page_allows():
    allowed = layers()

    def layer_of(name):
        folders = [folder for folder in allowed if name.startswith(folder + "/")]
        assert folders, f"the table has no row for {name}"
        return max(folders, key=len)

    names = FILES.keys() - {"einloom.h"}
    assert {layer_of(name) for name in names} == allowed.keys()
    strays = [
        f"{name} includes {header}"
        for name in sorted(names)
        for header in own_includes(name)
        if layer_of(header) not in allowed[layer_of(name)]
    ]
    assert not strays


def test_public_headers_need_only_the_standard_library():
    pending = ["einloom.h", "io/reader.h", "io/checkpoint.h", "io/safetensors.h", "models/t5.h"]
    seen = set()
    while pending:
        seen.add(name := pending.pop())
        assert not re.findall(r"^#include <.*[./].*>", FILES[name], re.MULTILINE), name
        pending += set(own_includes(name)) - seen


def test_users_of_fmt_join_include_its_header():
    # Debian's fmt 9 also has it in format.h, so only a build against a newer one would tell.
    strays = [n for n, text in FILES.items() if "fmt::join" in text and "fmt/ranges.h" not in text]
    assert not strays


def test_no_two_types_have_one_name():
    # The linker would silently give one type the other's constructor, unless all calls are inlined.
    homes = {}
    for name, text in FILES.items():
        scopes = []
        pattern = (
            r"^namespace ([\w:]*) ?\{|^(\}  // namespace)|^(?:struct|class) (\w+) (?:[^;\n]* )?\{"
        )
        for scope, closes, kind in re.findall(pattern, text, re.MULTILINE):
            if closes:
                scopes.pop()
            elif not kind:
                scopes.append(scope)
            elif all(scopes):
                homes.setdefault("::".join([*scopes, kind]), set()).add(name)
    assert len(homes) > 100
    assert not {kind: names for kind, names in homes.items() if len(names) > 1}
