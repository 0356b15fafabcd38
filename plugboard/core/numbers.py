"""Numbers that arrive as text, in a query or a form."""

from plugboard.core.errors import invalid


def whole_number(field: str, text: str, highest: int) -> int:
    number = int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0
    if not 1 <= number <= highest:
        raise invalid(field, f"must be a whole number from 1 to {highest}")
    return number
