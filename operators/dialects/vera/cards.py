"""Joins calculator tags to `medcalc` outputs. They share no id, only a title and their order."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import attrs

from ssepipe.operators.answer.citations.sources import Calculator, Source
from ssepipe.operators.answer.citations.values import Card


def join_cards(placed: list[Card], outputs: list[Any], sources: Iterable[Source], earlier: set[int]) -> list[Card]:
    """The placed cards with their outputs, then a card for each output that has no place.

    `outputs` has an entry for each call, None where it gave none. `earlier` are the ids of earlier answers' sources.
    """
    # Ids count up, so by id the calculators are in the order of their calls.
    tagged = dict(sorted({card.source.source_id: card.source for card in placed if card.source}.items()))
    calculators = [source for source in sources if isinstance(source, Calculator)]
    by_title = {_comparable(source.title): source for source in [*calculators, *tagged.values()] if source.title}
    owners = [
        by_title.get(_comparable(output.get("title"))) if isinstance(output, dict) else None for output in outputs
    ]

    taken = earlier | {owner.source_id for owner in owners if owner}
    unclaimed = [source for source_id, source in tagged.items() if source_id not in taken]
    unowned = [call for call, owner in enumerate(owners) if owner is None]
    if len(unclaimed) == len(unowned):  # otherwise the order could give a card another calculator's result
        for call, source in zip(unowned, unclaimed, strict=True):
            owners[call] = source

    waiting: defaultdict[int | str | None, list[Card]] = defaultdict(list)
    for owner, output in zip(owners, outputs, strict=True):
        if output is not None:
            waiting[owner.source_id if owner else None].append(Card(None, owner, output))
    cards = []
    for card in placed:
        own = waiting[card.source.source_id] if card.source else []
        cards.append(attrs.evolve(card, output=own.pop(0).output) if own else card)
    return cards + [card for unplaced in waiting.values() for card in unplaced]


def _comparable(title: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(title or "")).casefold()))
