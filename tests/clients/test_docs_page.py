"""Every example in docs/clients.md, cut out of the page and run."""

import re

import pytest

from tests.support.gateway import ROOT
from tests.support.provider import Say


def examples():
    for section in (ROOT / "docs/clients.md").read_text("utf-8").split("\n## "):
        heading = re.sub(r"\W+", "-", section.partition("\n")[0])
        for language, code in re.findall(
            r"^```(\w*)\n(.*?)^```", section, re.DOTALL | re.MULTILINE
        ):
            if language != "text":
                yield pytest.param(language, code, id=heading)


@pytest.mark.parametrize(("language", "code"), list(examples()))
def test_an_example_prints_the_models_answer(desk, gateway, provider, language, code):
    provider.default = Say(["Burnt ", "sienna."])
    desk.configure(f'server.port = {gateway.port}\naliases.main = "chat/m"')

    assert "Burnt sienna." in desk.script(language, code, reach=gateway)
    assert b"Name a colour." in provider.requests[-1].raw
