"""pydantic-ai's Vercel AI adapter on its offline test model. Prints its URL, and exits when stdin closes.

`/api/chat` calls a tool and answers. `/api/approval` calls a tool that needs approval.
"""

import socket
import sys
import threading

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.models.test import TestModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


def weather(city: str):
    return {"city": city, "celsius": 21}


def delete_file(path: str):
    return {"deleted": path}


def fail():
    raise RuntimeError("out of order")


def route(path, tool, reply, adapter=VercelAIAdapter):
    agent = Agent(TestModel(custom_output_text=reply), tools=[tool], output_type=[str, DeferredToolRequests])

    async def chat(request):
        options = {"sdk_version": 7} if adapter is VercelAIAdapter else {}
        return await adapter.dispatch_request(request, agent=agent, **options)

    return Route(path, chat, methods=["POST"])


if __name__ == "__main__":
    routes = [
        route("/api/chat", Tool(weather), "It is 21 °C and sunny 🌞 today."),
        route("/api/approval", Tool(delete_file, requires_approval=True), "That is settled."),
        route("/ag-ui", Tool(weather), "It is 21 °C and sunny 🌞 today.", AGUIAdapter),
        route("/ag-ui/broken", Tool(fail), "Never said.", AGUIAdapter),
    ]
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning"))
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/api/chat", flush=True)
    sys.stdin.read()
