"""A Griffe extension for the reference: a class's fields become one list, described by their comments."""

import re
from itertools import takewhile

import griffe

_BESIDE = re.compile(r"  # (?!type:|noqa)(.*)")


class Fields(griffe.Extension):
    def on_class_members(self, *, cls, agent, **_):
        lines = agent.code.splitlines()
        fields = [member for member in cls.members.values() if not member.is_alias and member.is_attribute]
        items = [_item(field, lines) for field in fields if not field.name.startswith("_")]
        for field in fields:
            cls.del_member(field.name)
        if items:
            cls.docstring = griffe.Docstring("\n".join([cls.docstring.value if cls.docstring else "", "", *items]))


def _item(field, lines):
    *before, line = lines[: field.lineno]
    above = takewhile(lambda text: text.startswith("# "), map(str.strip, reversed(before)))
    comment = " ".join([text[2:] for text in above][::-1] + _BESIDE.findall(line))
    description = field.docstring.value if field.docstring else comment
    kind = f" `{field.annotation}`" if field.annotation else ""
    return f"- **`{field.name}`**{kind}" + (description and f": {description}")
