"""plugboard serve"""

import argparse
import gc
from contextlib import ExitStack

import uvloop

from plugboard.cli.banner import announce
from plugboard.cli.main import add_config_option
from plugboard.cli.trial import add_local_options, local_model_settings
from plugboard.core.json import merged
from plugboard.server.logsink import writing_logs
from plugboard.server.serving import serve
from plugboard.settings import load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--host", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, metavar="N", help="the port (4010; 0 picks a free one)")
    add_local_options(parser)


def run(args: argparse.Namespace) -> None:
    given = {name: value for name in ("host", "port") if (value := getattr(args, name)) is not None}
    overrides = {"server": given}
    settings = load_settings(args.config, overrides)
    with ExitStack() as stack:
        if local := local_model_settings(args, settings, stack):
            settings = load_settings(args.config, merged(overrides, local))
        stack.enter_context(writing_logs())
        gc.freeze()  # what is imported stays for good, so collections need not look at it
        uvloop.run(serve(settings, announce))
