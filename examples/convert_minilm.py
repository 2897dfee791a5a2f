"""Converts all-MiniLM-L6-v2, which turns a sentence into a vector. docs/tutorial.md uses it.

Writes `minilm.tflite` and `sentences.npz`, a few real inputs, into the working folder.
"""

import litert_torch
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "Where is my parcel?",
    "The ferry leaves at 6:15, unless the fog is too thick to see the harbour wall.",
    "Knead the dough for ten minutes, cover it, and let it rise until it has doubled in size.",
]


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = AutoModel.from_pretrained(NAME)

    def forward(self, ids, mask):
        tokens = self.bert(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask[..., None].float()
        mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return torch.nn.functional.normalize(mean, dim=1)


tokenizer = AutoTokenizer.from_pretrained(NAME)
batch = tokenizer(SENTENCES, padding="max_length", max_length=64, return_tensors="pt")
ids, mask = batch["input_ids"].int(), batch["attention_mask"].int()

litert_torch.convert(Embedder().eval(), (ids[:1], mask[:1])).export("minilm.tflite")
np.savez("sentences.npz", arg0=ids.numpy(), arg1=mask.numpy())
