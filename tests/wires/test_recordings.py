"""Recorded answers of real providers, through a provider that plugboard knows nothing about."""

import json
from random import Random

import anthropic
import pytest

from tests.support.gateway import ROOT
from tests.support.needs import shared
from tests.support.provider import Raw
from tests.wires.decoding import WIRES, cut, outcome, summary

MODELS = dict(zip(WIRES, ("ant/m", "chat/m", "resp/m", "gem/m"), strict=True))
FOLDER = ROOT.parent / "shared" / "recordings"
NAMES = [f"{wire}/{path.name}" for wire in WIRES for path in sorted(FOLDER.glob(f"{wire}/*.json"))]


@pytest.fixture(params=NAMES or ["absent"])
def recording(request):
    return json.loads(shared("recordings", request.param).read_bytes())


@pytest.mark.parametrize("in_pieces", [False, True], ids=["one-write", "pieces"])
def test_a_recording_gives_its_expected_answer(gateway, provider, recording, streamed, in_pieces):
    body, kind = recording["body"].encode(), recording["content_type"]
    pieces = [part for piece in cut(body, Random(len(body))) for part in (piece, 0.001)]
    headers = {"content-type": kind} if kind else {}
    provider.answer(Raw(pieces if in_pieces else body, recording["status"], headers))
    request = {"model": MODELS[recording["protocol"]], "thinking": {"type": "adaptive"}}
    if recording["expect"].get("error"):
        with pytest.raises(anthropic.APIStatusError) as failure:
            gateway.message(streamed=streamed, **request)
        assert failure.value.status_code != 500
        assert "API defines" not in failure.value.message
    else:
        message = gateway.message(streamed=streamed, **request)
        assert summary(message.model_dump()) == recording["expect"]


def test_no_cut_of_the_reads_changes_a_recorded_answer(recording):
    wire, body, random = recording["protocol"], recording["body"].encode(), Random(0)
    whole = outcome(wire, [body])
    assert outcome(wire, [body[n : n + 1] for n in range(len(body))]) == whole
    assert all(outcome(wire, cut(body, random)) == whole for _ in range(20))
