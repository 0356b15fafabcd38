"""A yardstick: Messages to Chat Completions on aiohttp, with no checks, keys, logs or receipts.

It handles text and tools from a provider that behaves, and nothing else.
Run as `python -m tests.bench.bare PROVIDER_URL [PORT]`; it prints its port.
"""

import asyncio
import socket
import sys

import aiohttp
import uvloop
from aiohttp import web
from orjson import dumps, loads

STOPS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":'
TEXT = DELTA + b'{"type":"text_delta","text":%b}}\n\n'
INPUT = DELTA + b'{"type":"input_json_delta","partial_json":%b}}\n\n'


def text_of(content):
    return content if type(content) is str else "\n\n".join(block["text"] for block in content)


def translated(body):
    messages = [{"role": "system", "content": text_of(body["system"])}] if "system" in body else []
    for turn in body["messages"]:
        if type(turn["content"]) is str:
            messages.append(turn)
            continue
        texts, calls = [], []
        for block in turn["content"]:
            if block["type"] == "text":
                texts.append(block["text"])
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": dumps(block["input"]).decode()}
                calls.append({"id": block["id"], "type": "function", "function": function})
            else:
                id, content = block["tool_use_id"], text_of(block["content"])
                messages.append({"role": "tool", "tool_call_id": id, "content": content})
        if texts or calls:
            messages.append({"role": turn["role"], "content": "\n\n".join(texts)})
        if calls:
            messages[-1]["tool_calls"] = calls
    sent = {"model": body["model"].rpartition("/")[2], "max_tokens": body["max_tokens"]}
    if body.get("stream"):
        sent |= {"stream": True, "stream_options": {"include_usage": True}}
    if "tools" in body:
        sent["tools"] = [{"type": "function", "function": _function(t)} for t in body["tools"]]
    return sent | {"messages": messages}


def _function(tool):
    name, description = tool["name"], tool["description"]
    return {"name": name, "description": description, "parameters": tool["input_schema"]}


def message(model, content, reason, usage):
    counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    return fields | {"content": content, "stop_reason": STOPS.get(reason), "usage": counts}


def frame(kind, **fields):
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


async def relay(model, content, response):
    index, is_text, rest, reason = -1, False, b"", None
    usage = {"prompt_tokens": 0, "completion_tokens": 0}
    frames = [frame("message_start", message=message(model, [], None, usage))]

    def start(block):
        nonlocal index, is_text
        if index >= 0:
            frames.append(frame("content_block_stop", index=index))
        index, is_text = index + 1, block["type"] == "text"
        frames.append(frame("content_block_start", index=index, content_block=block))

    async for data in content.iter_any():
        *events, rest = (rest + data).split(b"\n\n")
        for event in events:
            if event == b"data: [DONE]":
                continue
            chunk = loads(event[6:])
            usage = chunk.get("usage") or usage
            for choice in chunk["choices"]:
                delta, reason = choice["delta"], choice.get("finish_reason") or reason
                if text := delta.get("content"):
                    if not is_text:
                        start({"type": "text", "text": ""})
                    frames.append(TEXT % (index, dumps(text)))
                for call in delta.get("tool_calls") or ():
                    if name := call["function"].get("name"):
                        start({"type": "tool_use", "id": call["id"], "name": name, "input": {}})
                    frames.append(INPUT % (index, dumps(call["function"]["arguments"])))
        await response.write(b"".join(frames))
        frames.clear()
    counts = message(model, [], reason, usage)["usage"]
    stop = frame("message_delta", delta={"stop_reason": STOPS[reason]}, usage=counts)
    await response.write_eof(
        frame("content_block_stop", index=index) + stop + frame("message_stop")
    )


async def main(provider_url, port="0"):
    async def messages(request):
        body = loads(await request.read())
        url, headers = f"{provider_url}/chat/completions", {"content-type": "application/json"}
        async with http.post(url, data=dumps(translated(body)), headers=headers) as reply:
            if body.get("stream"):
                response = web.StreamResponse(headers={"content-type": "text/event-stream"})
                await response.prepare(request)
                await relay(body["model"], reply.content, response)
                return response
            answer = loads(await reply.read())
        choice = answer["choices"][0]
        content = [{"type": "text", "text": choice["message"]["content"]}]
        whole = message(body["model"], content, choice["finish_reason"], answer["usage"])
        return web.Response(body=dumps(whole), content_type="application/json")

    app = web.Application(client_max_size=2**25)
    app.router.add_post("/v1/messages", messages)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", int(port)))
    connector, jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(connector=connector, cookie_jar=jar) as http:
        await web.SockSite(runner, listener, backlog=2048).start()
        print(listener.getsockname()[1], flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
