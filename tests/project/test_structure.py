"""The script keeps to its map: each section uses only those above it."""

import ast
import bisect
import functools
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
FRONT_ENDS = SECTIONS[SECTIONS.index("GTP engine") : SECTIONS.index("Commands")]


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


@functools.cache
def uses():
    """(the section that uses, the name, the section that defines it)"""
    home, found = dict(homes()), []
    for node in TREE.body:
        arguments = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
        outer = names_in(node, ast.Load) - names_in(node, ast.Store) - arguments
        found += [(section_of(node), name, home[name]) for name in outer & home.keys()]
    return found


def test_a_section_uses_only_sections_above_it():
    assert len(uses()) > 500
    assert [use for use in uses() if SECTIONS.index(use[0]) < SECTIONS.index(use[2])] == []


def test_front_ends_never_see_each_other():
    pairs = {(user, home) for user, _, home in uses() if user != home}
    assert [pair for pair in pairs if set(pair) <= set(FRONT_ENDS)] == []


def test_no_torch_above_the_networks():
    above = [n for n in TREE.body if SECTIONS.index(section_of(n)) < SECTIONS.index("Networks")]
    assert not any({"torch", "Tensor", "nn"} & names_in(node, ast.Load) for node in above)


def test_nothing_is_dead():
    registered = {command.__name__ for command, _ in rl.COMMANDS.values()}
    used = {name for _, name, _ in uses()} | registered | {"__all__", *rl.__all__}
    assert dict(homes()).keys() - used == set()


def test_the_map_names_every_section_in_order():
    assert re.search(".*?".join(SECTIONS[1:]), ast.get_docstring(TREE), re.DOTALL)


def test_the_learner_comes_first():
    first_lines = {name: line for line, name in BANNERS.items()}
    skippable = first_lines["Rules"] - first_lines["Wide bitboards"]
    assert first_lines[SECTIONS[SECTIONS.index("Training loop") + 1]] - skippable < 2200


def test_only_the_registry_knows_a_rules_name():
    for name, learner in rl.LEARNERS.items():
        assert SOURCE.count(f'"{name}"') == 1
        assert SOURCE.count(learner.__name__) == 2


def names_the_format(node):
    is_the_key = isinstance(node, ast.Constant) and node.value == "format"
    is_todays = isinstance(node, ast.Name) and node.id == "CHECKPOINT_FORMAT"
    return is_the_key or is_todays


def test_only_older_formats_tells_one_format_from_another():
    """Elsewhere the format is only written, and refused if it is newer. It is not even read."""
    elsewhere = [top for top in TREE.body if section_of(top) != "Older formats"]
    nodes = [node for top in elsewhere for node in ast.walk(top)]
    is_newer = "content['format'] > CHECKPOINT_FORMAT"
    (refusal,) = (n for n in nodes if isinstance(n, ast.If) and ast.unparse(n.test) == is_newer)
    assert [type(node) for node in refusal.body + refusal.orelse] == [ast.Raise]

    mentions = set(filter(names_the_format, nodes)) - set(ast.walk(refusal))
    lines = {SOURCE.splitlines()[node.lineno - 1].strip() for node in mentions}
    assert lines == {'"format": CHECKPOINT_FORMAT,'}


def names_taken_from_the_script(path):
    """Also in code that a test hands to another process, and in what it patches by name."""
    text = path.read_text(encoding="utf-8")
    attributes = re.findall(r'\b(?:reversi_)?rl(?:\.|,\s+")(\w+)', text)
    imports = re.findall(r"from reversi_rl import (\([^)]*|.*)", text)
    return {*attributes, *re.findall(r"\w+", " ".join(imports))}


def test_the_tests_hold_on_to_few_of_the_scripts_names():
    """Each of them is a name that cannot change without a change to the tests."""
    paths = set(ROOT.glob("tests/**/*.py")) - set(ROOT.glob("tests/benchmarks/*.py"))
    names = set().union(*map(names_taken_from_the_script, paths)) & dict(homes()).keys()
    assert set(rl.__all__) <= names
    assert len(names) < 100, sorted(names)


def test_an_underscore_is_private_to_its_class():
    members = (node for node in ast.walk(TREE) if isinstance(node, ast.Attribute))
    used = {ast.unparse(node) for node in members if re.match("_[a-z]", node.attr)}
    outside = {name for name in used if not re.fullmatch(r"(self|super\(\))\.\w+", name)}
    of_libraries = ("._replace", "._asdict", "._make", "._fields", "os._exit")
    assert {name for name in outside if not name.endswith(of_libraries)} == {"board._past"}  # copy


def test_the_inline_metadata_is_pyprojects():
    block = re.search(r"# /// script\n(.*?)# ///", SOURCE, re.DOTALL)[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    expected = {key: project[key] for key in ("requires-python", "dependencies")}
    assert tomllib.loads(block.replace("# ", "")) == expected
