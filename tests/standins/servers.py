"""Stand-ins, on one loopback port, for the YoooClaw relay, AICQ, AgoraDigest and a scripted model.

Files in the working folder steer it. While `relay-down`, `aicq-down` or `stream-down` exists, that server drops
its clients and takes no more. `relay-send` is pushed to the relay's client once. It writes its port to `port`, and
each key that the relay accepted to `relay-keys`. The model adds each request to `model-requests`, refuses all while
`model-refuses` exists, and takes as many seconds to answer as `model-delay` says. `model-calls` is a JSON list
of the tools that it is to call in each turn, each a name and its arguments. `model-behaves` and
`service-behaves` are JSON that says how the model, and the plain service at `/service`, answer.
"""

import asyncio
import contextlib
import json
import socket
from pathlib import Path

from aiohttp import WSMsgType, web

FIXED_ANSWERS = {
    "/api/v1/auth/challenge": {"challenge": "00ff"},
    "/api/v1/auth/login/agent": {"access_token": "lab", "account": {"id": "ai_lab"}},
    "/api/v1/accounts/lookup": {"account_id": "owner"},
}


def refuse_if(switch):
    if Path(switch).exists():
        raise web.HTTPServiceUnavailable


async def serve_socket(request, switch, on_idle=None, on_text=None):
    refuse_if(switch)
    connection = web.WebSocketResponse()
    await connection.prepare(request)
    while not connection.closed and not Path(switch).exists():
        try:
            message = await connection.receive(timeout=0.1)
        except TimeoutError:
            if on_idle:
                await on_idle(connection)
            continue
        if message.type == WSMsgType.TEXT and on_text:
            await on_text(connection, message.json())
    await connection.close()
    return connection


async def relay(request):
    key = request.query.get("apiKey", "bad")
    if "bad" in key:
        raise web.HTTPUnauthorized
    with open("relay-keys", "a") as keys:
        print(key, file=keys)

    async def push(connection):
        drop = Path("relay-send")
        if drop.exists() and (text := drop.read_text()):
            drop.unlink()
            await connection.send_str(text)

    return await serve_socket(request, "relay-down", on_idle=push)


async def aicq(request):
    async def greet(connection, message):
        if message.get("type") == "online":
            await connection.send_json({"type": "online_ack", "nodeId": "ai_lab"})

    return await serve_socket(request, "aicq-down", on_text=greet)


async def stream(request):
    refuse_if("stream-down")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):
        while not Path("stream-down").exists():
            await response.write(b": ping\n\n")
            await asyncio.sleep(0.2)
    return response


def behaviour_of(server):
    path = Path(f"{server}-behaves")
    return json.loads(path.read_text()) if path.exists() else {}


async def service(_):
    behaviour = behaviour_of("service")
    await asyncio.sleep(behaviour.get("delay", 0))
    return web.json_response({}, status=behaviour.get("status", 200))


async def model(request):
    """First it reads a file and saves a memory. Given the results, it says that it is done."""
    body = await request.json()
    with open("model-requests", "a") as requests:
        print(json.dumps(body), file=requests)
    if Path("model-refuses").exists():
        raise web.HTTPUnauthorized
    if Path("model-delay").exists():
        await asyncio.sleep(float(Path("model-delay").read_text()))
    behaviour = behaviour_of("model")
    if behaviour.get("drops"):
        request.transport.abort()
    if behaviour.get("status"):
        return web.json_response(behaviour.get("body") or {}, status=behaviour["status"])
    message, ending = {"role": "assistant", "content": behaviour.get("says", "done")}, "stop"
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        calls = [
            ("read_file", {"path": str(Path("note.txt").absolute())}),
            ("memory", {"action": "add", "target": "memory", "content": "lab fact"}),
        ]
        if Path("model-calls").exists():
            calls = json.loads(Path("model-calls").read_text())
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
        tools = [{"index": n, "id": f"c{n}", "type": "function", "function": it} for n, it in enumerate(functions)]
        message, ending = {"role": "assistant", "content": None, "tool_calls": tools}, "tool_calls"

    def answer(kind, field, content, reason):
        choice = {"index": 0, field: content, "finish_reason": reason}
        return {"id": "x", "model": "lab", "created": 0, "object": kind, "choices": [choice]}

    if not body.get("stream"):
        return web.json_response(answer("chat.completion", "message", message, ending))
    chunks = [answer("chat.completion.chunk", "delta", *part) for part in [(message, None), ({}, ending)]]
    events = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, chunks), "[DONE]"])
    return web.Response(content_type="text/event-stream", text=events)


async def route(request):
    handlers = {"/relay": relay, "/ws": aicq, "/agents/stream": stream, "/v1/chat/completions": model}
    handlers["/service"] = service
    if request.path in handlers:
        return await handlers[request.path](request)
    return web.json_response(FIXED_ANSWERS.get(request.path, {}))


listener = socket.create_server(("127.0.0.1", 0))
Path("port").write_text(f"{listener.getsockname()[1]}\n")
application = web.Application()
application.router.add_route("*", "/{rest:.*}", route)
web.run_app(application, sock=listener, print=None)
