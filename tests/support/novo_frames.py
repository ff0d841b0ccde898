"""Chunks through the operators, with no server to add anything to them."""

import json

import reactivex
from reactivex import operators as ops

from ssepipe import novo, operators


def data(family, id=None, /, **fields):
    return {"type": f"data-novo-{family}", "data": fields} | ({"id": id} if id else {})


def delta(text, id="txt-0"):
    return {"type": "text-delta", "id": id, "delta": text}


def call(id, name, **given):
    return {"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": given}


def output(id, value):
    return {"type": "tool-output-available", "toolCallId": id, "output": value}


def asked(id, kind="approval_request", **fields):
    return data("input-requested", id=id, request={"requestId": id, "kind": kind}, **fields)


def resolved(id, **fields):
    return data("input-resolved", **{"id": id, "status": "resolved"} | fields)


META = data("run-meta", runId="run_1", status="running", progressEnabled=True)
END = data("terminal", status="completed", terminalReason=None)
OPEN = {"type": "text-start", "id": "txt-0"}
START, FINISH = {"type": "start-step"}, {"type": "finish-step"}


def wire(chunks):
    return "".join(f"id: {n}\ndata: {json.dumps(chunk)}\n\n" for n, chunk in enumerate(chunks)).encode()


def through(chunks, *more, dialect="novo"):
    return reactivex.of(wire(chunks)).pipe(operators.frame(), operators.decode(dialect), *more, ops.to_list()).run()


def decoded(chunk):
    return through([chunk])[0]


def result_of(*chunks, dialect="novo"):
    return through(chunks, operators.assemble(check=False), dialect=dialect)[0]


def state_of(*chunks, dialect="novo"):
    return result_of(*chunks, dialect=dialect).run


def states_of(*chunks, dialect="novo"):
    return through(chunks, novo.run_states(), dialect=dialect)
