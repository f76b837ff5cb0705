"""The script keeps to its map: each section uses only those above it."""

import ast
import bisect
import re
import tomllib

from support import ROOT

import reversi_rl as rl

SOURCE = (ROOT / "reversi_rl.py").read_text(encoding="utf-8")
TREE = ast.parse(SOURCE)
BANNERS = {
    SOURCE.count("\n", 0, banner.start()): banner[1]
    for banner in re.finditer(r"# ={98}\n# (.+)\n# ={98}", SOURCE)
}
SECTIONS = ["Imports", *BANNERS.values()]
FRONT_ENDS = SECTIONS[SECTIONS.index("GTP engine") : -1]


def section_of(node):
    return SECTIONS[bisect.bisect(list(BANNERS), node.lineno)]


def names_in(node, context):
    found = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return {name.id for name in found if isinstance(name.ctx, context)}


def homes():
    for node in TREE.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, section_of(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from ((name, section_of(node)) for name in names_in(target, ast.Store))


def uses():
    """(the section that uses, the name, the section that defines it)"""
    home = dict(homes())
    for node in TREE.body:
        arguments = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
        outer = names_in(node, ast.Load) - names_in(node, ast.Store) - arguments
        yield from ((section_of(node), name, home[name]) for name in outer & home.keys())


def test_a_section_uses_only_sections_above_it():
    assert len(list(uses())) > 500
    assert [use for use in uses() if SECTIONS.index(use[0]) < SECTIONS.index(use[2])] == []


def test_front_ends_never_see_each_other():
    pairs = {(user, home) for user, _, home in uses() if user != home}
    assert [pair for pair in pairs if set(pair) <= set(FRONT_ENDS)] == []


def test_no_torch_above_the_networks():
    above = [n for n in TREE.body if SECTIONS.index(section_of(n)) < SECTIONS.index("Networks")]
    assert not any({"torch", "Tensor", "nn"} & names_in(node, ast.Load) for node in above)


def test_nothing_is_dead():
    used = {name for _, name, _ in uses()} | {"__all__", *rl.__all__}
    assert dict(homes()).keys() - used == set()


def test_the_map_names_every_section_in_order():
    assert re.search(".*?".join(SECTIONS[1:]), ast.get_docstring(TREE), re.DOTALL)


def test_the_learner_comes_first():
    first_lines = {name: line for line, name in BANNERS.items()}
    skippable = first_lines["Rules"] - first_lines["Wide bitboards"]
    assert first_lines[SECTIONS[SECTIONS.index("Training loop") + 1]] - skippable < 2000


def test_only_the_registry_knows_a_rules_name():
    for name, learner in rl.LEARNERS.items():
        assert SOURCE.count(f'"{name}"') == 1
        assert SOURCE.count(learner.__name__) == 2


def test_an_underscore_is_private_to_its_class():
    members = (node for node in ast.walk(TREE) if isinstance(node, ast.Attribute))
    used = {ast.unparse(node) for node in members if re.match("_[a-z]", node.attr)}
    outside = {name for name in used if not re.fullmatch(r"(self|super\(\))\.\w+", name)}
    of_libraries = ("._replace", "._asdict", "._make", "._fields", "os._exit")
    of_libraries += ("._Options", "._devices", "._timeout")  # gloo names its address no other way
    assert {name for name in outside if not name.endswith(of_libraries)} == {"board._past"}  # copy


def test_the_inline_metadata_is_pyprojects():
    block = re.search(r"# /// script\n(.*?)# ///", SOURCE, re.DOTALL)[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    expected = {key: project[key] for key in ("requires-python", "dependencies")}
    assert tomllib.loads(block.replace("# ", "")) == expected
