"""Where a report goes."""

import os
from pathlib import Path

from ssepipe.operators.values.errors import UsageError
from ssepipe.sinks.files.permissions import make_folder, owner_only


def report_suffix(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".html", ".xlsx", ".bib", ".json"):
        raise UsageError("a report's name ends in .html, .xlsx, .bib or, for CSL-JSON, .json")
    return suffix


def write_report(path: str | os.PathLike[str], data: bytes) -> None:
    place = Path(path).expanduser()
    make_folder(place.parent)
    with open(place, "wb", opener=owner_only) as file:
        file.write(data)
