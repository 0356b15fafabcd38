"""From nothing to an answer: no config, an installed copy, and the embedded model."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from platformdirs import user_cache_path

from tests.support.gateway import ROOT, eventually, run_command
from tests.support.needs import missing, program

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def banner(gateway):
    return eventually(lambda: gateway.stderr.endswith("\n\n") and gateway.stderr)


def test_without_config_it_finds_keys_and_prints_its_address_and_models(launch):
    gateway = launch(None, env={"ANTHROPIC_API_KEY": "sk-ant-made-up"})
    said = banner(gateway)
    assert gateway.url in said
    assert "anthropic/claude-" in said
    assert "sk-ant-made-up" not in said


def test_without_any_provider_it_says_how_to_get_one(launch):
    assert "--local" in banner(launch(None))


@pytest.mark.parametrize("apps", ["", '[apps.me]\nkey = "k"'])
def test_the_printed_curl_line_works(launch, provider, apps):
    gateway = launch(f'[aliases]\nfast = "chat/m"\n{apps}')
    program("curl")
    [line] = re.findall(r"curl .*", banner(gateway))
    environment = {"PATH": os.environ["PATH"], "PLUGBOARD_KEY": "k"}
    result = subprocess.run(line, shell=True, capture_output=True, text=True, env=environment)
    assert '"text":"Hi"' in result.stdout


def test_a_port_in_use_is_one_line(gateway, tmp_path):
    result = run_command(tmp_path, "serve", "--port", gateway.port)
    assert result.returncode == 1
    assert re.fullmatch(
        rf"plugboard: cannot listen on 127.0.0.1:{gateway.port}: .*\n", result.stderr
    )


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_serves(launch, tmp_path, source):
    def run(*command, **options):
        subprocess.run(command, check=True, cwd=tmp_path, **options)

    copy, git, pip = tmp_path / "copy", program("git"), [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "tests"))
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", str(copy))
        [package] = map(str, tmp_path.glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
        for step in (
            ["init", "--quiet"],
            ["add", "."],
            [*author, "commit", "--quiet", "-m", "all"],
        ):
            run(git, "-C", str(copy), *step)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(*pip, "--python", "env/bin/python", "install", "--no-compile", package)
    shutil.rmtree(copy)

    gateway = launch(command=[str(tmp_path / "env/bin/plugboard")])
    for model in ("chat/m", "anthropic/claude-haiku-4-5", "resp/m", "gem/m"):
        answer = gateway.post(model=model)
        assert answer.json()["content"][0]["text"] == "Hi"
    for path in (f"/v1/receipts/{answer.headers['request-id']}", "/v1/files", "/ui", "/metrics"):
        assert gateway.http.get(path, follow_redirects=True).status_code == 200, path


@pytest.mark.timeout(900)
def test_the_sdk_streams_a_real_models_answer(launch):
    try:
        import xllamacpp  # noqa: F401
    except ImportError:
        missing("the extra `local` is not installed")
    hub = {k: v for k, v in os.environ.items() if re.match(r"HF_|SSL_|\w*CA_BUNDLE|\w*_PROXY", k)}
    home = user_cache_path("plugboard-tests") / "first-run"  # keeps the download between runs
    env = hub | {"XDG_DATA_HOME": str(home), "XDG_CACHE_HOME": str(home)}
    gateway = launch(None, args=["--local", MODEL], env=env, model="local")
    question = [{"role": "user", "content": "What is the capital of France?"}]
    body = gateway.body(messages=question, max_tokens=40, extra_body={"temperature": 0})
    with gateway.anthropic.messages.stream(**body) as stream:
        pieces = list(stream.text_stream)
        usage = stream.get_final_message().usage
    assert "Paris" in "".join(pieces)
    assert len(pieces) > 1
    assert usage.input_tokens > 0 < usage.output_tokens
