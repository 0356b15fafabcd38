"""The child process: reads its settings from stdin, prints its URL, serves until stdin closes."""

import json
import os
import sys

LOG_ERRORS_ONLY = 1
PROMPT_CACHE_MIB = 512  # llama.cpp would otherwise grow by up to 8 GiB


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    # The parent reads only the URL, so whatever llama.cpp prints goes to the log instead.
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["id"]}
    params.chat_template = settings["chat_template"] or ""
    params.n_ctx = settings["context_limit"] or 0
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [settings["api_key"]]
    params.ui = False
    params.endpoint_slots = False
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.verbosity = LOG_ERRORS_ONLY
    server = xllamacpp.Server(params)
    print(server.listening_address, file=parent, flush=True)

    # The kernel closes this pipe however the parent ends, kill -9 included.
    sys.stdin.read()
    os._exit(0)  # A normal exit would wait for llama.cpp's threads.


if __name__ == "__main__":
    main()
