import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from encoders import SIZE, TRANSFORMER, make_joints, save_encoder, tiny_model

import srcl
from srcl.features import EmbeddingFeatures
from srcl.features._embedding import DEFAULT_ENCODER
from srcl.features._encoder import FAMILIES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")

IMAGES, _ = make_joints(3)
TEXT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
STAGES = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
SETTINGS = {
    **dict.fromkeys(("clip", "siglip"), {"vision_config": TRANSFORMER, "text_config": TEXT}),  # noqa: RUF024
    **dict.fromkeys(("convnext", "convnextv2", "resnet"), STAGES),
}


def embed(encoder):
    return EmbeddingFeatures(encoder).fit_transform(IMAGES)


def with_settings(encoder, folder, **settings):
    shutil.copytree(encoder, folder, dirs_exist_ok=True)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return folder


def saved_and_loaded(features, folder):
    srcl.save(features, folder / "features.srcl")
    return srcl.load(folder / "features.srcl")


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def hub(encoder, tmp_path, monkeypatch, caplog):
    """A hub that has the tiny encoder under any name. It notes what was said before a download."""
    source = with_settings(encoder, tmp_path / "source")
    (source / "preprocessor_config.json").write_text("{}")
    (source / "pytorch_model.bin").write_bytes(bytes(10))
    state = SimpleNamespace(cache=tmp_path / "snapshot", downloads=[], source=source)

    def download(name, allow_patterns, local_files_only=False):
        if not local_files_only:
            state.downloads.append((name, caplog.text))
            state.cache.mkdir(exist_ok=True)
            for pattern in allow_patterns:
                for file in source.glob(pattern):
                    shutil.copy(file, state.cache)
        return str(state.cache)

    def listing(name):
        return [SimpleNamespace(path=file.name, size=2e6) for file in source.iterdir()]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_tree", listing)
    return state


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_layers_that_transformers_reports(family, tmp_path):
    model = tiny_model(family, **SETTINGS.get(family, {}))
    model.save_pretrained(tmp_path)
    stated = {"size": {"height": SIZE, "width": SIZE}, "image_mean": [0.5] * 3, "image_std": 0.25}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    image = np.random.default_rng(0).random((SIZE, SIZE, 3), np.float32)
    [vector] = EmbeddingFeatures(tmp_path).fit_transform([image])

    pixels = torch.from_numpy((image - 0.5) / 0.25).permute(2, 0, 1)[None]
    with torch.no_grad():
        states = getattr(model, "vision_model", model)(pixels, output_hidden_states=True)
    expected = []
    is_convolutional = SETTINGS.get(family) is STAGES
    for layer in (1, 3) if is_convolutional else (2, 4):
        state = states.hidden_states[layer][0].numpy()
        tokens = state.reshape(len(state), -1).T if is_convolutional else state
        tokens = tokens - tokens.mean(axis=1, keepdims=True)
        tokens /= np.sqrt(tokens.var(axis=1, keepdims=True) + 1e-5)
        expected += [tokens[0]] * (len(tokens) > 64) + [tokens[-64:].mean(axis=0)]
    side = int(len(tokens[-64:]) ** 0.5)
    grid = np.kron(tokens[-64:].T.reshape(-1, side, side), np.ones((8 // side,) * 2))
    expected.append(((grid[..., :4] + grid[..., :3:-1]) / 2).ravel())
    np.testing.assert_allclose(vector, np.concatenate(expected), atol=1e-3)


def test_a_classifier_of_one_channel_serves_as_an_encoder(tmp_path, capfd):
    config = transformers.ViTConfig(**TRANSFORMER, num_channels=1)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    capfd.readouterr()
    assert embed(tmp_path).shape == (3, 16 * (4 + 32))
    assert capfd.readouterr().err == ""


def test_the_same_weights_are_accepted_in_other_files(encoder, tmp_path):
    features = saved_and_loaded(EmbeddingFeatures(encoder).fit(IMAGES), tmp_path)
    tiny_model().save_pretrained(tmp_path / "shards", max_shard_size="30KB")
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 1
    features.load_encoder(tmp_path / "shards")
    np.testing.assert_array_equal(features.transform(IMAGES), embed(encoder))


def test_weights_that_were_replaced_are_refused(tmp_path):
    features = EmbeddingFeatures(save_encoder(tmp_path)).fit(IMAGES)
    save_encoder(tmp_path, seed=1)
    with pytest.raises(ValueError, match="has other weights than the model was fitted with"):
        features.transform(IMAGES)


def test_pickled_weights_are_not_loaded(encoder, tmp_path):
    shutil.copy(encoder / "config.json", tmp_path)
    torch.save(tiny_model().state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"needs config\.json and model\.safetensors"):
        embed(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}},
        {"attn_implementation": "someone/kernel"},
        {"_attn_implementation": "someone/kernel"},
        {"transformers_weights": "adapter_model.bin"},
    ],
)
def test_code_and_files_that_a_configuration_names_are_ignored(settings, encoder, tmp_path):
    folder = with_settings(encoder, tmp_path, **settings)
    (folder / "custom.py").write_text("raise SystemExit('this was run')")
    (folder / "adapter_model.bin").write_text("no weights")
    np.testing.assert_array_equal(embed(folder), embed(encoder))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "bert"}, "its model_type is 'bert'"),
        ({"quantization_config": {}}, "quantised"),
        ({"use_swiglu_ffn": True}, r"lacks \d+ of its weights|mismatch"),
    ],
)
def test_an_unsuitable_model_is_refused(settings, cause, encoder, tmp_path):
    with pytest.raises(ValueError, match=cause):
        embed(with_settings(encoder, tmp_path, **settings))


def test_a_file_that_is_cut_short_is_refused(encoder, tmp_path):
    file = with_settings(encoder, tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cannot be used"):
        embed(tmp_path)


def test_a_missing_network_or_folder_gives_one_line(tmp_path):
    with pytest.raises(OSError, match=r"^The encoder facebook.* could not be downloaded .*\.\Z"):
        embed(DEFAULT_ENCODER)
    with pytest.raises(FileNotFoundError, match="neither a folder nor a name"):
        embed(tmp_path / "absent")


def test_a_download_is_announced_and_happens_once(hub):
    embed("lab/encoder"), embed("lab/encoder")
    [(_, said)] = hub.downloads
    assert "Downloading the encoder lab/encoder (6 MB)" in said
    assert not (hub.cache / "pytorch_model.bin").exists()


def test_nothing_is_downloaded_of_a_model_without_safetensors(hub):
    (hub.source / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="other formats are not loaded"):
        embed("lab/encoder")
    assert not hub.downloads


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, "lab/encoder"])
def test_a_model_file_downloads_only_the_default_unasked(name, hub, encoder, tmp_path):
    features = saved_and_loaded(EmbeddingFeatures(name).fit(IMAGES), tmp_path)
    shutil.rmtree(hub.cache)
    if name != DEFAULT_ENCODER:
        with pytest.raises(FileNotFoundError, match="add --encoder lab/encoder"):
            features.transform(IMAGES)
        assert len(hub.downloads) == 1
        features.load_encoder(name)
    np.testing.assert_array_equal(features.transform(IMAGES), embed(encoder))
    assert len(hub.downloads) == 2
