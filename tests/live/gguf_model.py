"""Downloads SmolLM2 from Hugging Face, and writes it in llama.cpp's format at 8 bits.

llama.cpp's own converter is not in its conda-forge package, and needs PyTorch.
"""

import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 in which the weights are stored)
from huggingface_hub import hf_hub_download
from safetensors import safe_open

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def convert(target: Path) -> None:
    config, tokenizer = (
        json.loads(Path(hf_hub_download(REPOSITORY, name)).read_bytes())
        for name in ("config.json", "tokenizer.json")
    )
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    _describe(writer, config)
    _add_vocabulary(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(hf_hub_download(REPOSITORY, "model.safetensors"), "numpy") as weights:
        for name in weights.keys():  # noqa: SIM118  (it is no dict)
            tensor, renamed = weights.get_tensor(name).astype("float32"), names.get_name(name, (".weight",))
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # The rotary embedding pairs each head's two halves there, and neighbouring rows here.
                halves = tensor.reshape(config["num_attention_heads"], 2, -1, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(renamed, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(target)


def _describe(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer, config, tokenizer):
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
