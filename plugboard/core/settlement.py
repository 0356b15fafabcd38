"""What a request used and cost. Receipts, budgets and metrics all take it from here."""

import math
from dataclasses import dataclass, replace

from plugboard.core.events import Usage
from plugboard.core.exchange import ProviderCall
from plugboard.core.tokens import CHARS_PER_TOKEN, estimate_tokens


@dataclass(slots=True)
class Settlement:
    usage: Usage
    cost: float | None  # US dollars; None when a model that was used has no price
    estimated: bool  # a provider did not report all of it


def settle(calls: list[ProviderCall]) -> Settlement:
    """A call that was cut short is charged by estimate, so hanging up is not free."""
    total: Usage | None = None
    cost: float | None = 0.0
    estimated = False
    for call in calls:
        if call.error and not (call.usage or call.output_chars):  # it failed before any work
            continue
        usage = call.usage
        if usage is None or not call.finished:
            usage, estimated = _estimated(call), True
        total = usage if total is None else total + usage
        price = call.target.model.price
        cost = None if cost is None or price is None else cost + price.cost(usage)
    return Settlement(total or Usage(), cost, estimated)


def _estimated(call: ProviderCall) -> Usage:
    usage = call.usage or Usage()
    if not usage.prompt_tokens:
        usage = replace(usage, input_tokens=estimate_tokens(call.request))
    written = math.ceil(call.output_chars / CHARS_PER_TOKEN)
    return replace(usage, output_tokens=max(usage.output_tokens, written))
