"""[providers.*] and their models."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt
from yarl import URL

from plugboard.core.app import Secret
from plugboard.core.json import Json
from plugboard.core.model import Price
from plugboard.core.profile import Profile, WireName
from plugboard.core.section import Section


def _http_url(text: str) -> str:
    url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("must be an http or https URL, such as http://127.0.0.1:8000/v1")
    return text.strip()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _by_name(value: Any) -> Any:
    return {name: {} for name in value} if isinstance(value, list) else value


OneOrMore = BeforeValidator(_listed)
BaseUrl = Annotated[str, AfterValidator(_http_url)]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$", repr=False)]


class ModelSettings(Section):
    id: str | None = None  # the provider's name for it, if that is not the table's
    wire: WireName | None = None
    # Names, or a table of name = {body fields}.
    variants: Annotated[dict[str, Json] | None, BeforeValidator(_by_name)] = None
    context_tokens: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    inputs: frozenset[str] | None = None
    price: Price | None = None
    profile: Profile | None = None


class ProviderSettings(Section):
    preset: str | None = None  # the known provider that this one is, if not its table's name
    wire: WireName | None = None
    base_url: BaseUrl | None = None
    api_key: Annotated[tuple[Secret, ...], OneOrMore] = Field((), repr=False)
    headers: dict[str, HeaderValue] = Field(default_factory=dict, repr=False)
    timeout: PositiveFloat = 600  # the longest silence, in seconds
    profile: Profile | None = None
    models: dict[str, ModelSettings] = Field(default_factory=dict)
