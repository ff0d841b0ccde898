"""Rebuilds an answer in its vendor's form, from notes that the translator leaves on its parts.

A note says where the part's text, input or output belongs, and holds the fields around it, such as signatures. It
does not hold the text itself, so an operator that changes the text leaves no copy behind.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from ssepipe.operators.answer.message.values import Message
from ssepipe.operators.chunks import Custom
from ssepipe.operators.values import json_text
from ssepipe.operators.values.json_text import Json

Path = Sequence[str | int]
_NAMESPACE = "turn"
_VALUES = {"providerMetadata": "text", "callProviderMetadata": "input", "resultProviderMetadata": "output"}


def note(at: Path, fields: Json, *value_at: str, as_json: bool = False) -> Json:
    """Provider metadata: the object at `at` has `fields`, and the part's value at `value_at` inside it."""
    return {_NAMESPACE: {"at": list(at), "fields": fields, "valueAt": list(value_at), "asJson": as_json}}


def opaque(kind: str, at: Path, fields: Json) -> Custom:
    """A part for an object that only has to be sent back."""
    return Custom(kind, note(at, fields))


def rebuild(message: Message) -> Json:
    """The object that the notes describe. Raises LookupError if a part is missing."""
    root: Json = {}
    for noted, value in sorted(_notes(message.to_dict()["parts"]), key=lambda pair: pair[0]["at"]):
        target = place(root, noted["at"], {}) if noted["at"] else root
        target |= copy.deepcopy(noted["fields"])
        if noted["valueAt"]:
            put(target, noted["valueAt"], json_text.dump(value).decode() if noted["asJson"] else value)
    return root


def put(root: Json, path: Path, value: Any) -> None:
    """Set the value at `path`. A string goes on from the string that is there."""
    before = place(root, path, None)
    parent = place(root, path[:-1], None)
    parent[path[-1]] = before + value if type(before) is str and type(value) is str else value


def place(root: Json, path: Path, default: Any) -> Any:
    """The value at `path`, made if need be. Raises LookupError for a gap in a list, or a path that does not fit."""
    node: Any = root
    for depth, step in enumerate(path, 1):
        new = default if depth == len(path) else [] if type(path[depth]) is int else {}
        if type(step) is str and type(node) is dict:
            node = node.setdefault(step, new)
        elif type(step) is int and type(node) is list:
            node += [new] if step == len(node) else []
            node = node[step]
        else:
            raise LookupError(step)
    return node


def _notes(parts: list[Json]) -> Iterator[tuple[Json, Any]]:
    for part in parts:
        for metadata, value in _VALUES.items():
            if noted := part.get(metadata, {}).get(_NAMESPACE):
                yield noted, part.get(value)
