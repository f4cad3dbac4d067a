"""Downloads a Hugging Face model of the SmolLM family and writes it as GGUF.

Usage: convert.py REPO FILE. It is a program, so that it can be killed and gives its memory back.
Progress goes to stdout, a line for each step.
"""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from gguf.utility import SafetensorsLocal
from huggingface_hub import constants, snapshot_download
from numpy.typing import NDArray

Weights = NDArray[np.float32]

_DESCRIPTION = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_WEIGHTS = "model*.safetensors"
_REPORT_SECONDS = 5
_TENSORS_A_REPORT = 50
_MAX_TIMEOUT_SECONDS = 86_400  # Its HTTP client overflows on one that is meant as "never".


def convert(repo: str, target: Path) -> None:
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    folder = Path(snapshot_download(repo, allow_patterns=_DESCRIPTION))
    config, tokenizer = _description(folder)
    print(f"Downloading {repo} from Hugging Face (once)", flush=True)
    with _reporting_size_of(folder.parents[1] / "blobs"):
        folder = Path(snapshot_download(repo, allow_patterns=[*_DESCRIPTION, _WEIGHTS]))
    print(f"Converting {repo} for llama.cpp (once)", flush=True)
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _add_shape(writer, config)
    _add_vocabulary(writer, tokenizer, folder)
    _add_tensors(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def _reporting_size_of(downloads: Path) -> Iterator[None]:
    is_done = threading.Event()

    def report() -> None:
        while not is_done.wait(_REPORT_SECONDS):
            with suppress(OSError):  # A file is renamed once it is whole.
                size = sum(file.stat().st_size for file in downloads.iterdir())
                print(f"  {size / 1e9:.2f} GB so far", flush=True)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        is_done.set()


def _description(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the model's config and tokenizer, and refuses families that would convert wrongly."""
    files = [folder / "config.json", folder / "tokenizer.json"]
    if all(file.exists() for file in files):
        config, tokenizer = (json.loads(file.read_bytes()) for file in files)
        splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
        if (
            config.get("model_type") == "llama"
            and not config.get("rope_scaling")
            and [splitter["type"] for splitter in splitters] == ["Digits", "ByteLevel"]
        ):
            return config, tokenizer
    raise ValueError("only models of the SmolLM2 family can be converted")


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], folder: Path) -> None:
    control = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | control
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def _add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], folder: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if not (files := sorted(folder.glob(_WEIGHTS))):
        raise ValueError("it has no safetensors weights")
    for file in files:
        tensors = SafetensorsLocal(file).tensors
        for index, (name, tensor) in enumerate(tensors.items(), 1):
            if index % _TENSORS_A_REPORT == 0:
                print(f"  {index} of {len(tensors)} tensors", flush=True)
            weights = gguf.dequantize(tensor.mmap_bytes(), TensorType[tensor.dtype])
            weights = weights.reshape(tensor.shape)
            if count := heads.get(name.split(".")[-2]):
                weights = _interleaved(weights, count)
            kind = TensorType.Q8_0 if weights.ndim > 1 else TensorType.F32
            stem, suffix = name.rsplit(".", 1)
            writer.add_tensor(
                f"{names[stem]}.{suffix}", gguf.quantize(weights, kind), raw_dtype=kind
            )


def _interleaved(weights: Weights, heads: int) -> Weights:
    """Puts each head's rotary pairs side by side, as llama.cpp expects."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return weights[rows.ravel()]


if __name__ == "__main__":
    try:
        convert(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or repr(error))
