"""What the soak has found, each as a small test."""

import pytest
from support.offline import result_of
from support.scripted import text_block, wire

from ssepipe.testing import cite, paper, sources


@pytest.mark.parametrize("claim", ["", "Give 500 mg"])
def test_a_citation_that_is_cut_cites_nothing(claim):
    """Half a claim, or the sentence before it, is not what the source was cited for."""
    opened = cite("@", 1).partition("@")[0]
    block = text_block(f"{cite('Rest.', 1)} Not cited. {opened}{claim}", closed=False)
    result = result_of(wire(sources(paper(1, "A trial")), *block), "vera")
    assert result.text == f"Rest. Not cited. {claim}"
    assert [citation.claim for citation in result.citations] == ["Rest."]
