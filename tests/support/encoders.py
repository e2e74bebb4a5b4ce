"""Tiny encoders with random weights, and graded pictures for them."""

import numpy as np
import pytest

SIZE = 32
TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 6,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "image_size": SIZE,
    "patch_size": 4,
}


def tiny_model(family="dinov2", seed=0, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **(settings or TRANSFORMER))
    return transformers.AutoModel.from_config(config).eval()


def save_encoder(folder, family="dinov2", seed=0, **settings):
    tiny_model(family, seed, **settings).save_pretrained(folder)
    return folder


def make_joints(count, seed=0):
    """Return grey pictures of two bones, whose gap narrows as the grade rises from 0 to 4."""
    rng = np.random.default_rng(seed)
    grades = rng.permutation(count) % 5
    depth = np.abs(np.arange(48) - 23.5)[:, None]
    bones = [np.where(depth < 12 - 2.5 * grade, 60, 180) for grade in grades]
    noisy = np.clip(rng.normal(bones, 15, (count, 48, 48)), 0, 255)
    return list(noisy.astype(np.uint8)), grades
