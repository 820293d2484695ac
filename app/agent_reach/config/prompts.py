"""Prompt templates: the expressions of every other template, with `for` and `if`, under a budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from jinja2 import Environment, nodes

from agent_reach.config.document import Place
from agent_reach.config.expressions import ExpressionError, Scope, Values, compile_node, given, present
from agent_reach.config.operations import check_size
from agent_reach.config.templates import MAX_LENGTH, guarded, in_text, reporting
from agent_reach.config.variables import Expanded

MAX_STEPS = 200_000
MAX_SECONDS = 1
"""Of CPU. Steps alone are no bound, since one can work on megabytes."""

# Whitespace round blocks is treated as in the chat templates that models ship with.
_JINJA = Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, optimized=False)
_LOOP_KEYS = frozenset({"index", "index0", "first", "last", "length"})


@dataclass(frozen=True, slots=True)
class BuiltIn:
    template: str
    stop: str
    """What the model writes to end its turn."""


def _each(turn: str) -> str:
    return f"{{% for m in messages %}}{turn}{{% endfor %}}"


BUILT_IN = {
    "chatml": BuiltIn(
        _each("<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n") + "<|im_start|>assistant\n", "<|im_end|>"
    ),
    "llama3": BuiltIn(
        _each("<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content }}<|eot_id|>")
        + "<|start_header_id|>assistant<|end_header_id|>\n\n",
        "<|eot_id|>",
    ),
    "gemma": BuiltIn(
        _each("<start_of_turn>{{ 'model' if m.role == 'assistant' else 'user' }}\n{{ m.content }}<end_of_turn>\n")
        + "<start_of_turn>model\n",
        "<end_of_turn>",
    ),
    "mistral": BuiltIn(
        _each(
            "{% if m.role == 'system' %}[SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]"
            "{% elif m.role == 'assistant' %}{{ m.content }}</s>{% else %}[INST]{{ m.content }}[/INST]{% endif %}"
        ),
        "</s>",
    ),
    "phi3": BuiltIn(_each("<|{{ m.role }}|>\n{{ m.content }}<|end|>\n") + "<|assistant|>\n", "<|end|>"),
}


class _Output:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._size = self._steps = 0
        self._deadline = time.thread_time() + MAX_SECONDS
        self._earliest = time.monotonic() + MAX_SECONDS
        """Reading the CPU clock is a system call, and it cannot run ahead of this one."""

    def step(self, text: str = "") -> None:
        self._steps += 1
        self._size += len(text)
        check_size(self._size)
        if self._steps > MAX_STEPS or (time.monotonic() > self._earliest and time.thread_time() > self._deadline):
            raise ValueError(f"the template takes more than {MAX_STEPS:,} steps or {MAX_SECONDS} s")
        self.pieces.append(text)


_Write = Callable[[Values, _Output], None]


def compile_prompt(source: str, scope: Scope, place: Place) -> Callable[[Values], str]:
    """Notes its problems at `place`. What it returns raises only TemplateError."""
    write = _block([], scope)
    with reporting(place):
        if isinstance(source, Expanded) or len(source) > MAX_LENGTH:
            raise ExpressionError(f"a prompt template holds no ${{VARIABLE}}, and at most {MAX_LENGTH:,} characters")
        write = _block(_JINJA.parse(source).body, scope)

    def render(values: Values) -> str:
        write(values, output := _Output())
        return "".join(output.pieces)

    return guarded(render, place)


def _block(body: list[nodes.Node], scope: Scope) -> _Write:
    statements = [_statement(node, scope) for node in body]

    def write(values: Values, output: _Output) -> None:
        for statement in statements:
            statement(values, output)

    return write


def _statement(node: nodes.Node, scope: Scope) -> _Write:
    if isinstance(node, nodes.If):
        return _choice([node, *node.elif_], node.else_, scope)
    if isinstance(node, nodes.For):
        return _loop(node, scope)
    if not isinstance(node, nodes.Output):
        raise ExpressionError("a prompt template has only {{ }}, {% for %} and {% if %}")
    parts = [part.data if isinstance(part, nodes.TemplateData) else in_text(part, scope) for part in node.nodes]

    def write(values: Values, output: _Output) -> None:
        for part in parts:
            output.step(part if isinstance(part, str) else part(values))

    return write


def _choice(branches: list[nodes.If], otherwise: list[nodes.Node], scope: Scope) -> _Write:
    first, *rest = branches
    test, yes = compile_node(first.test, scope), _block(first.body, given(first.test, True, scope))
    failed = given(first.test, False, scope)
    no = _choice(rest, otherwise, failed) if rest else _block(otherwise, failed)

    def write(values: Values, output: _Output) -> None:
        output.step()
        (yes if test(values) else no)(values, output)

    return write


def _loop(node: nodes.For, scope: Scope) -> _Write:
    if not isinstance(node.target, nodes.Name) or node.else_ or node.test or node.recursive:
        raise ExpressionError("write a loop as {% for item in list %}, with any condition in an {% if %} inside it")
    name, source = node.target.name, present(node.iter, scope)
    body = _block(node.body, replace(scope.adding(name, "loop"), keys={**scope.keys, "loop": _LOOP_KEYS}))

    def write(values: Values, output: _Output) -> None:
        output.step()
        if not isinstance(items := source(values), list):
            raise ValueError("only a list can be looped over")
        inner, length = dict(values), len(items)
        for at, item in enumerate(items):
            output.step()
            inner[name] = item
            inner["loop"] = {"index": at + 1, "index0": at, "first": not at, "last": at + 1 == length, "length": length}
            body(inner, output)

    return write
