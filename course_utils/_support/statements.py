"""A notebook's code as single statements, and which of them a name depends on."""

import __future__

import ast
import builtins
import linecache
import re
import symtable
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from course_utils._support.files import digest

Names = frozenset[str]
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Whatever calls one of these trains, downloads, waits for a person or leaves Python.
NEVER_RUN = {"train", "backward", "load_pretrained", "from_pretrained", "input", "get_ipython"}
TIMERS = re.compile(r"^%%(time|timeit|capture|prun)\b.*|(?<![^\n])( *)%time +")


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement; or a whole cell that does not parse, with its error as `node`."""

    place: int  # among all the notebook's statements
    cell: int  # among all its cells
    filename: str  # under which linecache holds the cell's text
    node: ast.stmt | SyntaxError
    binds: Names
    uses: Names = frozenset()  # global names, those inside its functions included
    changes: Names = frozenset()  # as in x[0] = 1 or x.append(1)
    slow: bool = False

    @property
    def code(self) -> str:
        """The same for statements that differ only in layout and comments."""
        return ast.unparse(self.node) if isinstance(self.node, ast.stmt) else repr(self.node)

    @property
    def lines(self) -> range:
        """Those of its cell that it takes up, counted from 0, with any decorators."""
        if isinstance(self.node, SyntaxError):
            return range(len(linecache.getlines(self.filename)))
        first = min(part.lineno for part in [self.node, *getattr(self.node, "decorator_list", [])])
        return range(first - 1, self.node.end_lineno or first)

    @property
    def text(self) -> str:
        if not isinstance(self.node, DEFINITIONS):
            return self.code
        lines = linecache.getlines(self.filename)[self.lines.start : self.lines.stop]
        return textwrap.dedent("".join(lines)).rstrip()  # with its comments

    @property
    def imports(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    def calls(self) -> Iterator[tuple[str, ast.Call]]:
        for node in ast.walk(self.node) if isinstance(self.node, ast.stmt) else ():
            if isinstance(node, ast.Call):
                yield getattr(node.func, "id", None) or getattr(node.func, "attr", ""), node

    def run(self, namespace: dict[str, Any], flags: int) -> None:
        if isinstance(self.node, SyntaxError):
            raise self.node
        exec(compile(ast.Module([self.node], []), self.filename, "exec", flags), namespace)


def statements_in(cells: Sequence[Mapping[str, Any]]) -> list[Statement]:
    found: list[Statement] = []
    for index, cell in enumerate(cells):
        if cell.get("cell_type") != "code":
            continue
        text = "".join(cell.get("source", ""))
        filename = f"<saved cell {index + 1}, {digest(text, 8)}>"
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
        slow = "slow" in cell.get("metadata", {}).get("tags", ())
        try:
            parts = _parse(text, filename)
        except SyntaxError as error:
            meant = re.findall(r"^(?:def|class) +(\w+)|^(\w+) *=", text, re.MULTILINE)
            found.append(
                Statement(len(found), index, filename, error, frozenset(map("".join, meant)))
            )
            continue
        for node, binds, uses, changes in parts:
            found.append(Statement(len(found), index, filename, node, binds, uses, changes, slow))
    return found


def _parse(text: str, filename: str) -> list[tuple[ast.stmt, Names, Names, Names]]:
    """IPython's syntax as Python, with each line at the number that the learner sees."""
    body = text.lstrip("\r\n")
    margin = "\n" * text[: len(text) - len(body)].count("\n")
    untimed = TIMERS.sub(lambda match: match[2] if match[1] is None else "pass", body)
    try:
        with warnings.catch_warnings(action="ignore"):  # the learner saw them when the cell ran
            nodes = ast.parse(margin + TransformerManager().transform_cell(untimed), filename).body
            return [(node, *_names(node)) for node in nodes]
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _names(node: ast.stmt) -> tuple[Names, Names, Names]:
    """The global names that a statement binds, uses and changes."""
    code = ast.unparse(node)
    top = symtable.symtable(code, "<cell>", "exec")
    binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    uses, scopes = set(), [top]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        uses |= {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    if code.endswith("import *") or code.startswith("exec("):
        binds.add("*")  # any name at all
    changes = set()
    for part in () if isinstance(node, DEFINITIONS) else ast.walk(node):
        match part:
            case (
                ast.Subscript(value=target, ctx=ast.Store())
                | ast.Attribute(value=target, ctx=ast.Store())
                | ast.AugAssign(target=target)
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=target)))
            ):
                while isinstance(target, ast.Subscript | ast.Attribute):
                    target = target.value
                if isinstance(target, ast.Name):
                    changes.add(target.id)
    if isinstance(node, ast.If | ast.Try | ast.For | ast.While | ast.AugAssign):
        changes |= binds  # it may keep the earlier value, or build on it
    if isinstance(node, ast.For):
        counters = {part.id for part in ast.walk(node.target) if isinstance(part, ast.Name)}
        uses, changes = uses - counters, changes - counters
    return frozenset(binds), frozenset(uses | changes), frozenset(changes)


class Program:
    """Statements in the order in which they ran. A blank defines a name only if no other does."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self._order = {statement: index for index, statement in enumerate(statements)}
        functions = [s for s in statements if isinstance(s.node, ast.FunctionDef)]
        callees = [(s.binds, {name for name, _ in s.calls()}) for s in functions]
        costly = self._costly = set(NEVER_RUN)
        while more := {n for names, called in callees if called & costly for n in names} - costly:
            costly |= more

    def is_costly(self, statement: Statement) -> bool:
        if isinstance(statement.node, DEFINITIONS):
            return False
        return any(statement.slow or name in self._costly for name, _ in statement.calls())

    def definition(self, name: str, before: int) -> Statement | None:
        """The nearest above; else the nearest below, which may have run earlier as well."""
        above = [s for s in self.statements[:before] if name in s.binds][::-1]
        below = [
            s for s in self.statements[before:] if name in s.binds - s.uses or _defines(s, name)
        ]
        ranked = above + ([] if hasattr(builtins, name) else below)
        return min(
            ranked, key=lambda s: "TODO" in s.uses or isinstance(s.node, SyntaxError), default=None
        )

    def needed_for(
        self, names: Iterable[str], end: int, have: Names = frozenset()
    ) -> list[Statement]:
        """What gives the `names` their values after `end` statements, if we `have` some others."""
        needed: set[Statement] = set()
        waiting = [(name, end) for name in set(names) - have]
        while waiting:
            name, before = waiting.pop()
            for step in set(self._steps(name, before)) - needed:
                needed.add(step)
                here = self._order[step]
                # A function looks its names up when it is called, and not when it is defined.
                times = {max(before, here), end} if isinstance(step.node, DEFINITIONS) else {here}
                times |= {end} if "lambda" in step.code else set()
                if not self.is_costly(step):
                    waiting += [(other, when) for other in step.uses - have for when in times]
        return sorted(needed, key=self._order.__getitem__)

    def _steps(self, name: str, before: int) -> list[Statement]:
        definition = self.definition(name, before)
        if definition is None:
            return [s for s in self.statements if "*" in s.binds]
        if definition.imports:  # import a.b and import a.c both add to a
            plain = [s for s in self.statements[:before] if isinstance(s.node, ast.Import)]
            return [definition, *(s for s in plain if name in s.binds)]
        between = self.statements[self._order[definition] + 1 : before]
        return [definition, *(s for s in between if name in s.changes)]

    def run(self, statements: list[Statement], namespace: dict[str, Any]) -> list[BaseException]:
        """Run all but the costly ones. As in a notebook, an error does not stop the others."""
        postponed = any(s.imports and "annotations" in s.binds for s in self.statements)
        waiting = [statement for statement in statements if not self.is_costly(statement)]
        errors: dict[Statement, BaseException] = {}
        while waiting:
            for statement in waiting:
                try:
                    statement.run(namespace, postponed * __future__.annotations.compiler_flag)
                    errors.pop(statement, None)
                except (Exception, SystemExit) as error:
                    errors[statement] = error
            too_early = [s for s in waiting if isinstance(errors.get(s), NameError)]
            waiting = too_early if too_early != waiting else []
        return list(errors.values())


def _defines(statement: Statement, name: str) -> bool:
    return isinstance(statement.node, DEFINITIONS) and name in statement.binds
