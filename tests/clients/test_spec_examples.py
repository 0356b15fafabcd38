"""The spec's examples, cut out of it by how their first and last lines start."""

import json
import re

import pytest

from tests.support import needs
from tests.support.provider import Call, Say

INVOICE = {"vendor": "Acme", "total": 120.5}
TYPESCRIPT, PYTHON = "import Anthropic", "python"


def example(first, last):
    """From the nearest line that starts with `first`, to the one that starts with `last`."""
    lines = needs.shared("spec", "messages-api.txt").read_text("utf-8").splitlines()
    end = next(n for n, line in enumerate(lines) if re.match(last, line))
    start = next(n for n in reversed(range(end)) if lines[n].startswith(first))
    return "\n".join(lines[start + (first == PYTHON) : end + 1]) + "\n"


def test_the_first_typescript_example_gets_its_answer(desk, gateway, provider):
    provider.answer(Say("pong"))
    code = example(TYPESCRIPT, "const m ") + "console.log(m.content[0].text)"

    assert desk.script("ts", code, reach=gateway) == "pong\n"


def test_the_curl_example_gets_its_answer(desk, gateway, provider):
    needs.program("curl"), needs.program("jq")
    provider.answer(Say("pong"))
    code = example("post()", "out=") + 'echo "$out"'

    answer = json.loads(desk.script("sh", code, "fast", reach=gateway))
    assert answer["content"] == [{"type": "text", "text": "pong"}]


def test_the_claude_code_example_gets_its_answer(desk, gateway, provider):
    provider.default = Say("pong")
    code = example("export ANTHROPIC_BASE_URL", "claude$").rstrip() + " -p ping"

    assert desk.script("sh", code, reach=gateway) == "pong\n"
    assert provider.sent["model"] == "m"


@pytest.mark.parametrize("answer", [Call("respond", INVOICE), json.dumps(INVOICE)])
def test_the_structured_output_example_gets_its_json(desk, gateway, provider, answer):
    provider.answer(Say(answer))
    code = example(PYTHON, "data = ") + "print(json.dumps(data))"

    assert json.loads(desk.script("python", code, reach=gateway)) == INVOICE


def test_the_python_extraction_example_gets_its_invoice(desk, gateway, provider):
    provider.answer(Say(Call("record_invoice", INVOICE)))
    code = example(PYTHON, r"\s+return Invoice") + 'print(extract_invoice("x").model_dump_json())'

    assert json.loads(desk.script("python", code, reach=gateway)) == INVOICE | {"currency": None}
    assert provider.sent["tool_choice"]["function"] == {"name": "record_invoice"}


def test_the_typescript_extraction_example_gets_its_invoice(desk, gateway, provider):
    provider.answer(Say(Call("record_invoice", INVOICE)))
    code = example(TYPESCRIPT, r"\s+return call") + "}\n"
    code += 'console.log(JSON.stringify(await extractInvoice("x")))'

    assert json.loads(desk.script("ts", code, reach=gateway)) == INVOICE
