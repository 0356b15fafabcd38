"""Small pieces of requests."""

import base64
import io

from PIL import Image

WEATHER = {
    "name": "weather",
    "description": "The weather in a city.",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
}
CLOCK = {"name": "clock", "input_schema": {"type": "object", "properties": {}}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return _turn("user", blocks)


def assistant(*blocks):
    return _turn("assistant", blocks)


def system(*blocks):
    return _turn("system", blocks)


def tool_use(id="toolu_1", name="weather", **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def tool_result(content="sunny", id="toolu_1", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def image_bytes(width=8, height=8, format="PNG"):
    buffer = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(buffer, format)
    return buffer.getvalue()


def image(width=8, height=8, format="PNG"):
    return _inline("image", f"image/{format.lower()}", image_bytes(width, height, format))


def pdf_bytes(words="Quarterly report"):
    """One page with one line of text."""
    page = f"BT /F1 12 Tf 20 100 Td ({words}) Tj ET".encode()
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R"
        b"/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        b"<</Length %d>>\nstream\n%b\nendstream" % (len(page), page),
    ]
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)
    return data + b"xref\n0 5\n" + table + trailer


def pdf(words="Quarterly report"):
    return _inline("document", "application/pdf", pdf_bytes(words))


def _inline(kind, media_type, data):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def _turn(role, blocks):
    return {"role": role, "content": [text(b) if isinstance(b, str) else b for b in blocks]}
