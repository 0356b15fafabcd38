import pytest

from tests.conftest import UPSTREAM_KEY

_VENDORS = (
    "anthropic openai google deepseek moonshotai zai alibaba groq mistral xai openrouter vercel "
    "boardwalk chatgpt github-copilot vllm llamacpp ollama"
)
_GENERIC = {"chat": "openai-chat", "ant": "anthropic", "resp": "openai-responses", "gem": "gemini"}
_TABLE = '[providers.{0}]\nbase_url = "{{url}}/{0}"\napi_key = "{1}"\n'


@pytest.fixture(scope="module")
def module_vendors(launch_for_module):
    tables = [_TABLE.format(id, UPSTREAM_KEY) for id in _VENDORS.split()]
    tables += [_TABLE.format(id, UPSTREAM_KEY) + f'wire = "{w}"\n' for id, w in _GENERIC.items()]
    return launch_for_module("".join(tables), providers=False)


@pytest.fixture
def vendors(module_vendors, provider):
    """A gateway with the known vendors, each at a path of its own on the scripted provider."""
    return module_vendors


@pytest.fixture(params=list(_GENERIC))
def generic(request):
    """A model that plugboard knows nothing about, on each wire."""
    return f"{request.param}/m"
