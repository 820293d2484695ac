"""Jinja2 expressions, compiled to closures from an allow-list.

Only Jinja's parser is used. Its sandbox lets `'a' * 300000000` take a gigabyte, and its native mode turns the
text "1.10" into a number. Here a dot is a key lookup, nothing can be called, and names are checked at load time.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jinja2 import nodes

from agent_reach.config.operations import ABSENT, BINARY, COMPARISONS, FILTERS, TESTS, as_text, check_size, gather
from agent_reach.config.problems import suggest

Values = Mapping[str, Any]
Evaluate = Callable[[Values], Any]
FAILURES = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""With ArithmeticError, what a compiled expression raises."""


class ExpressionError(ValueError):
    """An expression that cannot be compiled. The message gives the fix."""


@dataclass(frozen=True, slots=True)
class Scope:
    """The names that an expression may use."""

    names: frozenset[str]
    optional: frozenset[str] = frozenset()
    """Those that may be absent, and so need a guard before they are operated on."""
    keys: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For a name whose keys are known, such as `caller`."""
    templates: list[list[str | nodes.Node]] | None = None
    """Gathers the templates that compute something, each as its text and expressions, for `config.derived`."""

    def adding(self, *names: str) -> Scope:
        return replace(self, names=self.names.union(names), optional=self.optional.difference(names))


def compile_node(node: nodes.Node, scope: Scope) -> Evaluate:
    """The closure may return ABSENT."""
    match node:
        case nodes.Const(value=value) | nodes.TemplateData(data=value):
            return lambda _: value
        case nodes.Name(name=name):
            if name not in scope.names:
                raise ExpressionError(f"'{name}' is not a declared argument; {suggest(name, scope.names)}")
            return lambda values: values.get(name, ABSENT)
        case nodes.Getattr():
            return _lookup(node.node, nodes.Const(node.attr), scope)
        case nodes.Getitem():
            return _lookup(node.node, node.arg, scope)
        case nodes.Slice():
            ends = [present(end or nodes.Const(None), scope) for end in (node.start, node.stop, node.step)]
            return lambda values: slice(*[end(values) for end in ends])
        case nodes.List() | nodes.Tuple():
            items = [compile_node(item, scope) for item in node.items]
            return lambda values: list(gather(enumerate(items), values).values())
        case nodes.Dict():
            pairs = [(present(pair.key, scope), compile_node(pair.value, scope)) for pair in node.items]
            return lambda values: gather(((as_text(key(values)), item) for key, item in pairs), values)
        case nodes.Concat():
            return concatenate([present(part, scope) for part in node.nodes])
        case nodes.Compare():
            return _compare(node, scope)
        case nodes.Filter():
            return _filter(node, scope)
        case nodes.Test(name="defined" | "undefined"):
            subject, wanted = compile_node(node.node, scope), node.name == "defined"
            return lambda values: (subject(values) is not ABSENT) == wanted
        case nodes.Test():
            return _apply("test", TESTS, node, scope)
        case nodes.CondExpr() | nodes.And() | nodes.Or() | nodes.Not():
            return _branch(node, scope)
        case nodes.Neg():
            return compile_node(nodes.Sub(nodes.Const(0), node.node), scope)
        case nodes.BinExpr() if node.operator in BINARY:
            apply, left, right = BINARY[node.operator], present(node.left, scope), present(node.right, scope)
            return lambda values: apply(left(values), right(values))
        case nodes.Call():
            raise ExpressionError(f"nothing can be called here; use a filter: {', '.join(FILTERS)}")
    raise ExpressionError(f"{type(node).__name__.lower()} is not allowed in an expression")


def present(node: nodes.Node, scope: Scope) -> Evaluate:
    """Compile an operand, which must have a value."""
    root = _root(node)
    if root in scope.optional:
        raise ExpressionError(
            f"'{root}' is optional, so it may be absent here; guard it, as in "
            f"{{{{ ... if {root} is defined }}}} or `{root} is defined and ...`, or write {root} | default(...)"
        )
    evaluate = compile_node(node, scope)

    def checked(values: Values) -> Any:
        if (value := evaluate(values)) is ABSENT:
            raise ValueError(f"{_spell(node)} has no value")
        return value

    return checked


def concatenate(parts: list[Evaluate]) -> Evaluate:
    def joined(values: Values) -> str:
        texts, size = [], 0
        for part in parts:
            texts.append(text := as_text(part(values)))
            check_size(size := size + len(text))
        return "".join(texts)

    return joined


def given(test: nodes.Node, outcome: bool, scope: Scope) -> Scope:
    """The scope in a branch where `test` came out as `outcome`: the names that this proves present are safe."""
    match test:
        case nodes.Not():
            return given(test.node, not outcome, scope)
        case nodes.And() | nodes.Or() if isinstance(test, nodes.And) == outcome:
            return given(test.right, outcome, given(test.left, outcome, scope))
        case nodes.Test(name="defined" | "undefined"):
            return given(test.node, outcome == (test.name == "defined"), scope)
    root = _root(test)
    return replace(scope, optional=scope.optional - {root}) if outcome and root else scope


def _root(node: nodes.Node) -> str | None:
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        node = node.node
    return node.name if isinstance(node, nodes.Name) else None


def _spell(node: nodes.Node) -> str:
    if isinstance(node, nodes.Getattr):
        return f"{_spell(node.node)}.{node.attr}"
    return _root(node) or "a part of the expression"


def _lookup(parent: nodes.Node, key: nodes.Node, scope: Scope) -> Evaluate:
    if isinstance(parent, nodes.Name) and parent.name in scope.keys and isinstance(key, nodes.Const):
        known = scope.keys[parent.name]
        if key.value not in known:
            raise ExpressionError(f"{parent.name} has no '{key.value}'; {suggest(str(key.value), known)}")
    holder, index = compile_node(parent, scope), present(key, scope)

    def look(values: Values) -> Any:
        found, at = holder(values), index(values)
        try:
            return found[at] if isinstance(found, dict | list | str) else ABSENT
        except LookupError, TypeError:
            return ABSENT

    return look


def _compare(node: nodes.Compare, scope: Scope) -> Evaluate:
    first = present(node.expr, scope)
    rest = [(COMPARISONS[operand.op], present(operand.expr, scope)) for operand in node.ops]

    def compare(values: Values) -> bool:
        left = first(values)
        for holds, operand in rest:
            if not holds(left, right := operand(values)):
                return False
            left = right
        return True

    return compare


def _branch(node: nodes.CondExpr | nodes.And | nodes.Or | nodes.Not, scope: Scope) -> Evaluate:
    if isinstance(node, nodes.Not):
        inner = compile_node(node.node, scope)
        return lambda values: not inner(values)
    if isinstance(node, nodes.CondExpr):
        test = compile_node(node.test, scope)
        yes = compile_node(node.expr1, given(node.test, True, scope))
        no = compile_node(node.expr2 or nodes.Const(ABSENT), given(node.test, False, scope))
        return lambda values: yes(values) if test(values) else no(values)
    both = isinstance(node, nodes.And)
    left, right = compile_node(node.left, scope), compile_node(node.right, given(node.left, both, scope))
    return (lambda values: left(values) and right(values)) if both else (lambda values: left(values) or right(values))


def _filter(node: nodes.Filter, scope: Scope) -> Evaluate:
    if node.name not in ("default", "d"):
        return _apply("filter", FILTERS, node, scope)
    if node.node is None or len(node.args) != 1 or node.kwargs:
        raise ExpressionError("default takes one value, as in default('')")
    subject, fallback = compile_node(node.node, scope), compile_node(node.args[0], scope)
    return lambda values: fallback(values) if (found := subject(values)) is ABSENT else found


def _apply(
    sort: str, known: Mapping[str, Callable[..., Any]], node: nodes.Filter | nodes.Test, scope: Scope
) -> Evaluate:
    if node.name not in known:
        raise ExpressionError(f"unknown {sort} '{node.name}'; {suggest(node.name, known)}")
    function = known[node.name]
    if node.node is None or node.kwargs or node.dyn_args or node.dyn_kwargs:
        raise ExpressionError(f"give the arguments of '{node.name}' by position")
    operands = [present(operand, scope) for operand in (node.node, *node.args)]
    try:
        inspect.signature(function).bind(*operands)
    except TypeError as error:
        raise ExpressionError(f"{sort} '{node.name}': {error}") from None
    return lambda values: function(*[operand(values) for operand in operands])
