"""Real tensors from GPT-2, and real boards' timings. `data/README.md` gives their sources."""

import json

import numpy as np

from npu_lab.machine.resources import get_resource_path


def load_data(name: str) -> np.ndarray:
    """A fresh copy of one of GPT-2's float32 tensors, for a sentence of 24 tokens.

    "logits"     (4, 50257): the next token's scores, at the four "logits_positions"
    "attention"  (12, 24, 24): one block's scores by head, query and key; -inf where masked
    "hidden"     (24, 768): that block's input. Row 0 holds the huge activations
    "gamma", "beta"  (768,): the weights of the LayerNorm that reads "hidden"
    "tokens"     (24,): the sentence, as strings

    PyTorch's own results are "logits_softmax", "attention_softmax" and "hidden_layer_norm".

    "boards" is a record array of kernels timed on real boards: id, family, measured_us, and our
    estimated_us.
    """
    if name == "boards":
        rows = json.loads((get_resource_path("data") / "estimates.json").read_bytes())["estimates"]
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        layout = [(key, column.dtype) for key, column in columns.items()]
        return np.rec.fromarrays(list(columns.values()), dtype=layout)
    with np.load(get_resource_path("data") / "gpt2.npz") as arrays:
        if name not in arrays.files:
            known_names = ", ".join([*arrays.files, "boards"])
            raise ValueError(f"no data named {name!r}; choose one of {known_names}")
        return arrays[name]
