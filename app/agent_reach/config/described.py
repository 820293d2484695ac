"""Models whose JSON Schema describes each field by the docstring under it.

Pydantic's `use_attribute_docstrings` reads the source of every model as it is imported, which is an eighth of a
command's start. Only editors' schemas and the reference need them.
"""

import ast
import inspect
import textwrap
from annotationlib import Format, get_annotations
from itertools import pairwise

from pydantic import BaseModel, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


class Described(BaseModel):
    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        texts = {name: text for each in reversed(cls.__mro__) for name, text in _docstrings(each).items()}
        for name, field in cls.model_fields.items():
            if texts.get(name) and (key := field.alias or name) in properties:
                properties[key].setdefault("description", texts[name])
        return schema


def _docstrings(model: type) -> dict[str, str]:
    """A field that is declared again loses the docstring that it had."""
    if not issubclass(model, Described):
        return {}
    texts = dict.fromkeys(get_annotations(model, format=Format.FORWARDREF), "")
    try:
        (tree,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except OSError:  # a plugin may make its models at run time
        return texts
    for pair in pairwise(ast.iter_child_nodes(tree)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                texts[name] = inspect.cleandoc(text)
    return texts
