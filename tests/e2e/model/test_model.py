"""No server, however it misbehaves, gets a wrong answer called whole, and none that can be read is refused."""

import asyncio

import pytest
from e2e.model.readers import PAIRS, trial
from e2e.model.servers import SERVERS

_SEEDS = 20


@pytest.mark.parametrize(("protocol", "reader"), PAIRS)
async def test_what_is_whole_is_what_the_server_meant(protocol, reader):
    first = _SEEDS * PAIRS.index((protocol, reader))
    trials = await asyncio.gather(*(trial(protocol, reader, seed) for seed in range(first, first + _SEEDS)))
    assert [wrong for _, wrong in trials if wrong] == []


@pytest.mark.parametrize("protocol", SERVERS)
def test_the_servers_commit_every_betrayal_and_often_none(protocol):
    servers = [SERVERS[protocol](seed) for seed in range(6 * _SEEDS)]
    assert {server.betrayal for server in servers} == {None, *SERVERS[protocol].betrayals}
    assert sum(not server.betrayal and server.answer.status == "completed" for server in servers) > len(servers) / 4
