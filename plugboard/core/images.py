"""What an image's header says. The pixels are never decoded."""

import io
import warnings
from typing import NamedTuple

import pybase64

MAX_PIXELS = 8192 * 8192
_HEADER_CHARS = 4096  # of base64; enough unless metadata comes first


class ImageHeader(NamedTuple):
    media_type: str
    width: int
    height: int


def read_header(base64_data: str) -> ImageHeader | None:
    """None unless it is a PNG, JPEG, GIF or WebP whose size can be read."""
    header = _open(base64_data[:_HEADER_CHARS])
    if header is None and len(base64_data) > _HEADER_CHARS:
        return _open(base64_data)
    return header


def _open(base64_data: str) -> ImageHeader | None:
    from PIL import Image  # most requests hold no image, and the start is quicker without it

    try:
        with warnings.catch_warnings(action="ignore"):
            data = io.BytesIO(pybase64.b64decode(base64_data))
            with Image.open(data, formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
                # A JPEG with several frames is opened as MPO.
                name = "jpeg" if image.format == "MPO" else str(image.format).lower()
                return ImageHeader(f"image/{name}", *image.size)
    except Image.DecompressionBombError:
        return ImageHeader("image/*", MAX_PIXELS, MAX_PIXELS)
    except (OSError, ValueError):
        return None
