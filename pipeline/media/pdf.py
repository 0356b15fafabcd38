"""A PDF's text, for a model that reads no PDFs."""

import hashlib
import io
import time
from typing import Any

import pybase64

_MAX_SECONDS = 20
_MAX_CHARS = 2_000_000
_REMEMBERED = 16

# An agent sends the same PDF on every turn. By digest, so that the PDF itself is not kept.
_texts: dict[bytes, str] = {}


def pdf_as_text(base64_data: str) -> str:
    data = pybase64.b64decode(base64_data)
    digest = hashlib.sha256(data).digest()
    text = _texts.pop(digest, None) or _extract(data)
    _texts[digest] = text
    for stale in list(_texts)[:-_REMEMBERED]:
        _texts.pop(stale, None)
    return text


def _extract(data: bytes) -> str:
    import pypdf  # 100 ms to import

    pages, room, deadline = [], _MAX_CHARS, time.monotonic() + _MAX_SECONDS
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            if room <= 0 or time.monotonic() > deadline:
                pages.append("[The rest of this PDF is left out: it is too long.]")
                break
            pages.append(_text_of(page)[:room])
            room -= len(pages[-1])
    except pypdf.errors.FileNotDecryptedError:
        pages.append("[This PDF could not be read: it needs a password.]")
    except Exception:  # a damaged file can raise nearly anything
        pages.append(f"[{'The rest of this' if pages else 'This'} PDF could not be read.]")
    text = "\n\n".join(pages).encode(errors="replace").decode()  # fonts can map to half a pair
    return text if text.strip() else "[This PDF has no text, and this model cannot see its pages.]"


def _text_of(page: Any) -> str:
    try:
        return str(page.extract_text())
    except Exception:  # one bad font or stream must not cost the pages after it
        return "[This page could not be read.]"
