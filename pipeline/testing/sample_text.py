"""What the sample answers, chats and runs have in common."""

import random
import textwrap

from ssepipe.testing.builders import Chunk, text

NOTICE = "> **Sample data, not medical advice.** Every drug, dose and paper here is made up."


def seeded(*facts: object) -> random.Random:
    return random.Random(ascii(facts))


def title(question: str) -> str:
    """The question on one short line, with nothing in it that could be read as a tag."""
    return textwrap.shorten(question.replace("<", "‹"), 120, placeholder=" …")


def shreds(rng: random.Random, whole: str) -> list[str]:
    """Token-sized pieces, cut with no regard for words or tags."""
    pieces, at = [], 0
    while at < len(whole):
        pieces.append(whole[at : at + rng.randint(4, 20)])
        at += len(pieces[-1])
    return pieces


def streamed(rng: random.Random, whole: str, id: str) -> list[Chunk]:
    return text(*shreds(rng, whole), id=id)
