"""Every way to put a wrong value at one position of a body."""

WRONG = (None, True, -1, 1.5, 10**30, "", "x", [], [None], [[]], {}, {"type": 1})


def mutations(value, wrong=WRONG):
    """Copies of `value`, each with one position replaced or one key left out."""
    yield from wrong
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from (value | {key: changed} for changed in mutations(inner, wrong))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from (
                [*value[:at], changed, *value[at + 1 :]] for changed in mutations(inner, wrong)
            )


def with_stray(value, key, stray):
    """Copies of `value`, each with the key added to one object that has no such field."""
    if isinstance(value, dict):
        if key not in value:
            yield value | {key: stray}
        for name, inner in value.items():
            yield from (value | {name: changed} for changed in with_stray(inner, key, stray))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            changes = with_stray(inner, key, stray)
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in changes)
