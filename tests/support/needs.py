"""What a test needs from outside the project. Its absence is a skip, and in CI a failure."""

import os
import shutil
import socket

import pytest

from tests.support.gateway import ROOT


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return path or missing(f"{name} is not installed")


def shared(*parts):
    path = ROOT.parent.joinpath("shared", *parts)
    return path if path.exists() else missing(f"../shared/{'/'.join(parts)} is not there")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
