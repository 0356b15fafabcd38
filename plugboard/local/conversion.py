"""Converts SmolLM2-style safetensors to an 8-bit GGUF file, without torch."""

import json
import os
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (importing it teaches numpy bfloat16)
import numpy as np
from safetensors import safe_open

from plugboard.local.errors import LocalModelError

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def read_supported_config(repo: str, sources: Path) -> dict[str, Any]:
    config: dict[str, Any] = _read_json(sources / "config.json")
    tokenizer = _read_json(sources / "tokenizer.json")
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if config.get("model_type") != "llama":
        obstacle = f"the {config.get('model_type')} architecture"
    elif config.get("rope_scaling"):
        obstacle = "scaled rotary positions"
    elif [splitter["type"] for splitter in splitters] != ["Digits", "ByteLevel"]:
        obstacle = "another tokenizer"
    else:
        return config
    raise LocalModelError(
        f"Only SmolLM2-style models can be converted, and {repo} uses {obstacle}.\n"
        "Name a ready GGUF of it instead: owner/repo/file.gguf or a path."
    )


def convert_to_gguf(repo: str, sources: Path, target: Path) -> None:
    """Write `target` whole or not at all. The caller keeps other writers away."""
    config = read_supported_config(repo, sources)
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    try:
        _add_dimensions(writer, config)
        _add_tokenizer(writer, sources)
        _add_weights(writer, sources, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except (KeyError, ValueError, gguf.QuantError) as error:
        raise LocalModelError(
            f"{repo} differs from SmolLM2 in a way that cannot be converted: {error!r}\n"
            "Name a ready GGUF of it instead: owner/repo/file.gguf or a path."
        ) from error
    finally:
        writer.close()
        partial.unlink(missing_ok=True)


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, sources: Path) -> None:
    tokenizer = _read_json(sources / "tokenizer.json")
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    special = {token["content"] for token in added if token["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(sources, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, sources: Path, config: dict[str, Any]) -> None:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for shard in sorted(sources.glob("model*.safetensors")):
        with safe_open(shard, framework="numpy") as tensors:
            for name in tensors.offset_keys():
                layer, _, kind = name.rpartition(".")
                gguf_name = f"{gguf_names[layer]}.{kind}"
                weights = tensors.get_tensor(name).astype(np.float32)
                if layer.endswith(("q_proj", "k_proj")):
                    # Transformers rotates a head's two halves; llama.cpp rotates adjacent rows.
                    halves = weights.reshape(-1, 2, head_size // 2, *weights.shape[1:])
                    weights = halves.swapaxes(1, 2).reshape(weights.shape)
                if weights.ndim == 1:
                    writer.add_tensor(gguf_name, weights)
                else:
                    writer.add_tensor(gguf_name, gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
