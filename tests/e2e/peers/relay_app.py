"""The FastAPI example of the docs, with a choice of services. Only a worker that did not start a stream resumes it."""

import time

from fastapi import Response
from support.doc_examples import ROOT, examples

import ssepipe

example = {}
exec(examples(ROOT / "docs/service.md")[0], example)
started = set()


class Services:
    """The question names the service."""

    def ask(self, question, key):
        started.add(key.rpartition("/")[2])
        if question == "novo":
            return ssepipe.Novo().run("run_1", key=key)
        return (ssepipe.Vera() if question == "vera" else ssepipe.Anthropic("m")).ask("Dose?", key=key)


example["client"] = Services()


async def app(scope, receive, send):
    if scope.get("method") == "GET" and started.intersection(scope["path"].split("/")):
        await Response(status_code=421, headers={"connection": "close"})(scope, receive, send)
        time.sleep(0.2)  # blocks this worker, so that the other takes the next connection
    else:
        await example["app"](scope, receive, send)
