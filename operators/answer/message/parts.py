"""The parts of a message while it is being built."""

from ssepipe.operators.chunks import Chunk, DataChunk
from ssepipe.operators.values.json_text import Json, whole_characters


class Part:
    """A part that is no more than its fields."""

    withdrawn = False

    def __init__(self, fields: Json) -> None:
        self.fields = fields

    @classmethod
    def of(cls, chunk: Chunk) -> "Part":
        return cls({"type": chunk.type, **chunk.known_fields()})

    def to_dict(self) -> Json:
        return dict(self.fields)

    def set_given(self, **values: object) -> None:
        for name, value in values.items():
            if value is not None:
                self.fields[name] = value


class GrowingText:
    """Text that arrives in pieces, joined at linear cost however often it is read."""

    __slots__ = ("_joined", "_whole", "pieces")

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._joined: list[str] = []
        self._whole: str | None = None  # as last read

    def compact(self) -> None:
        """Token-sized strings take ten times the memory of their text."""
        self._joined.append("".join(self.pieces))
        self.pieces.clear()

    def __str__(self) -> str:
        if self.pieces or len(self._joined) != 1 or self._whole is None:
            self.compact()
            self._joined = ["".join(self._joined)]
            self._whole = whole_characters(self._joined[0])
        return self._whole


class TextPart(Part):
    """Text or reasoning."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.text = GrowingText()
        self.marks: list[Chunk] = []  # citations and the like, with offsets into this part

    def to_dict(self) -> Json:
        return {**self.fields, "text": str(self.text)}


class DataPart(Part):
    def __init__(self, first: DataChunk) -> None:
        super().__init__(first.raw)
        self._latest: DataChunk | None = None

    def replace(self, chunk: DataChunk) -> None:
        self._latest = chunk

    def to_dict(self) -> Json:
        if self._latest:
            self.fields["data"], self._latest = self._latest.raw.get("data"), None
        return super().to_dict()
