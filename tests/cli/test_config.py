"""Reading the config file."""

import re

import pytest

from tests.support.gateway import ROOT, run_command

CONFIG = """# Café settings
[providers.lab]
base_url = "{url}"
api_key = "${LAB_KEY}"
[aliases]
"résumé" = "lab/m"
[apps.default]
system = '''Réponds
en français, pour $${PRICE}.'''
"""


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["clean", "notepad"],
)
def test_a_config_works_the_same_however_it_was_saved(launch, provider, saved):
    files = {"saved.toml": saved(CONFIG.replace("{url}", provider.url))}
    env = {"LAB_KEY": "secret\r", "PLUGBOARD_CONFIG": "saved.toml"}  # as from a CRLF .env file
    launch(None, files=files, env=env).message(model="résumé")
    assert provider.sent["messages"][0]["content"] == "Réponds\nen français, pour ${PRICE}."
    assert provider.requests[0].headers["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[servre]", 'servre: unknown key. Did you mean "server"?'),
        ("[server]\nprot = 1", 'server.prot: unknown key. Did you mean "port"?'),
        ("[apps.a]\nlimits.concurency = 1", 'Did you mean "concurrency"?'),
        ("[providers.ollama.models.m]\nvariant = []", 'Did you mean "variants"?'),
        ('[server]\nmax_tools = "many"', "server.max_tools: "),
        ('[apps.a]\nkey = "${NOT_SET}"', "apps.a.key: the variable NOT_SET is not set"),
        ('[apps.a]\nkey = ""', "apps.a.key: is empty"),
        ('[apps.a]\nkey = "hush hush"', "apps.a.key: "),
        ('[apps.a]\nkey = "hush"\n[apps.b]\nkey = "hush"', "apps.a and apps.b have the same key"),
        ('[providers.lab]\nbase_url = "localhost:8000"', "providers.lab.base_url: "),
        ('[aliases]\na = "b"\nb = "a"', "circle"),
        ('[server]\ntrusted_proxies = ["nginx"]', "server.trusted_proxies.0: "),
        ('[server]\nallowed_origins = ["app.example"]', "server.allowed_origins.0: "),
        ("[server", "is not valid TOML"),
        ("# café".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_mistake_stops_the_start_with_one_line_that_names_it(tmp_path, config, message):
    (tmp_path / "c.toml").write_bytes(config if isinstance(config, bytes) else config.encode())
    result = run_command(tmp_path, "serve", "--config", tmp_path / "c.toml", "--port", 0)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert message in result.stderr
    assert "hush" not in result.stderr


@pytest.mark.parametrize("example", sorted((ROOT / "config").glob("*.toml")), ids=lambda p: p.name)
def test_the_shipped_examples_start(launch, example):
    variables = {
        name: f"made-up-{name}" for name in re.findall(r"\$\{(\w+)\}", example.read_text())
    }
    variables["PLUGBOARD_DATA"] = "~/data"
    gateway = launch(None, args=["--config", str(example)], env=variables)
    assert gateway.http.get("/healthz").status_code == 200
