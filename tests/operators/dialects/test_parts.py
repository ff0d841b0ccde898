import pytest

import ssepipe
from ssepipe.operators.dialects import Parts

OPEN = {"text": Parts.text, "reasoning": Parts.reasoning, "call": lambda parts, out: parts.call("c", "dose", out)}


@pytest.mark.parametrize("kind", OPEN)
@pytest.mark.parametrize("delta", [0, 5, None, False, [], b"0"])
def test_a_delta_that_is_no_string_is_neither_dropped_nor_passed_on(kind, delta):
    part, out = OPEN[kind](Parts(), []), []
    with pytest.raises(ssepipe.ProtocolError, match="not a string"):
        part.write(delta, out)
    assert (out, part.read()) == ([], "")
