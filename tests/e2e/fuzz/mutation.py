"""Changes lines of JSON so that they stay JSON, which random bytes would rarely do."""

import json
from collections import defaultdict

from ssepipe.operators.chunks.stock import STOCK_CHUNKS
from ssepipe.operators.dialects.novo.chunks import BY_TYPE

MARKUP = [
    *["<cite ", "</cite>", "<br>", "<br/>", "/>", ">", "<", '"', "'", "=", " ", ". ", "\n", "-", ",", "1-1", "2-0"],
    *["9" * 5000 + "-1", "\ud83d", "\ude00", "\x00", "é", "²-²", "eGFR <30", "**", "[a](b)", "| a |\n|-|\n"],
]
ODD = [
    *[None, True, False, 0, 1, -1, 2**31, 2**64, -(2**70), 10**400, 0.5, 1e308, -1e308, 5e-324],
    *["", " ", "0", "a", "\ud83d", "\ude00", "\x00", "9" * 5000, "__class__", "{", '{"a":', "[1,", "http://["],
    *["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2020-01-01"],
    *[[], [None], [[]], [{}], [1, "a"], {}, {"": None}, {"\ud83d": 1}, {"type": []}, {"a": {"b": 1}}],
]


def places(value):
    """Each (container, key) inside `value`."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def to_lines(script):
    return "\n".join(map(json.dumps, script)).encode()


class Mutator:
    def __init__(self, scripts):
        types = sorted({*(cls.type for cls in STOCK_CHUNKS), *BY_TYPE})
        self._chunks = [chunk for script in scripts for chunk in script if chunk.get("type") != "text-delta"]
        self._values = defaultdict(list, type=types)  # by the name of the field that they were seen in
        for container, key in places(self._chunks):
            self._values[key].append(container[key])
        self._names = [key for key in self._values if isinstance(key, str)]
        self._chunks += [{"type": cls.type, "id": "a", "toolCallId": "a"} for cls in STOCK_CHUNKS]

    def __call__(self, data, random):
        """Lines that are not JSON are kept, and a line's JSON may follow a prefix such as `data: `."""
        lines = data.split(b"\n")
        for _ in range(random.randint(1, 3)):
            at, choice = random.randrange(len(lines)), random.random()
            prefix, brace, rest = lines[at].partition(b"{")
            if choice < 0.1:
                lines.insert(at, random.choice(lines))
            elif choice < 0.15 and len(lines) > 1:
                del lines[at]
            elif choice < 0.3:
                lines.insert(at, prefix * bool(brace) + to_lines([random.choice(self._chunks)]))
            else:
                try:
                    lines[at] = prefix + to_lines([self._changed(json.loads(brace + rest), random)])
                except (ValueError, RecursionError):
                    continue
        return b"\n".join(lines)

    def _changed(self, chunk, random):
        container, key = random.choice([*places(chunk)] or [({"": 0}, "")])
        choice, value = random.random(), container[key]
        name = random.choice(self._names)
        if choice < 0.1:
            del container[key]
        elif choice < 0.25 and isinstance(container, dict):
            container[name] = random.choice(self._values[name])
        elif choice < 0.4:
            container[key] = random.choice(self._values.get(key) or ODD)
        elif choice < 0.55 and isinstance(value, str):
            cut = random.randint(0, len(value))
            container[key] = value[:cut] + random.choice(MARKUP) + value[cut:]
        else:
            container[key] = random.choice(ODD)
        return chunk
