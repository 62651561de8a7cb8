import subprocess
import sys
from pathlib import Path

import pytest
from helpers import refused

from pmae import Config, PmaeError
from pmae.presets import PRESETS
from pmae.results.records import evaluation_key, training_key


def test_text_is_parsed_as_meant():
    config = Config(lr="1e-3", flip="false", epochs="2", ratio="Random", dataset=Path("a.npz"))
    assert (config.lr, config.flip, config.epochs) == (0.001, False, 2)
    assert (config.ratio, config.dataset) == ("random", "a.npz")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"epocs": 1}, "Did you mean 'epochs'"),
        ({"ratio": 20}, "above 0 and below 1"),
        ({"ratio": "nan"}, "above 0 and below 1"),
        ({"epochs": 1.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"seed": -1}, "from 0"),
        ({"lr": "inf"}, "above 0"),
        ({"preset": "fast"}, "smoke, quick"),
        ({"masking": "pac"}, "patch, object, pca"),
        ({"flip": "maybe"}, "true or false"),
        ({"width": 50}, "multiple of"),
        ({"device": "gpu"}, "cuda"),
        ({"masking": "patch", "target": "components"}, "component masking"),
    ],
)
def test_bad_settings_name_what_is_valid(settings, words):
    with pytest.raises(PmaeError, match=words):
        Config(**settings)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("masking", ["patch", "pca"])
def test_a_config_survives_its_dictionary(preset, masking):
    config = Config(preset=preset).replace(masking=masking).resolve(32, 1000)
    assert Config(**config.as_dict()) == config
    assert (config.ratio == 0.75) == (masking == "patch")


def test_the_budget_sets_the_epochs_unless_they_are_given():
    assert Config(budget=1000).resolve(32, 300).epochs == 4
    assert Config(preset="paper", budget=1000).resolve(32, 5000).epochs == 1
    assert Config(epochs=7).resolve(32, 300).epochs == 7


def test_an_unset_patch_size_follows_the_image_size():
    assert [Config().resolve(size, 9).patch_size for size in (32, 64)] == [4, 8]
    assert Config(preset="paper").resolve(32, 9).patch_size == 8


def test_keys_follow_the_values_that_decide_a_result():
    def keys(fingerprint="f", **settings):
        config = Config(**{"preset": "paper"} | settings).resolve(32, 100)
        return training_key(config, fingerprint), evaluation_key(config, fingerprint)

    training, evaluation = keys()
    assert keys(device="cpu", dataset="elsewhere.npz", muon_lr=1, seed=0) == (training, evaluation)
    assert keys(seed=1)[0] != training and keys(seed=1)[1] == evaluation
    assert keys(score_test=False)[0] == training and keys(score_test=False)[1] != evaluation
    assert not {*keys("other")} & {training, evaluation}
    # Neutral values are left out, so a new setting cannot change this.
    assert Config(preset="paper").deciding("training") == {"ratio": 0.2, "lr": 0.0003}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--epocs", 1], "--epochs"),
        (["--ratio", 20], "ratio"),
        (["--dataset", "cifar-10x"], "Did you mean 'cifar10'"),
        (["--dataset", "nowhere/a.npz"], "does not exist"),
        (["--device", "cuda:99"], "not present"),
    ],
)
def test_the_command_refuses_before_it_writes(flags, words, capsys, tmp_path):
    assert words in refused(capsys, "pretrain", "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_help_does_not_load_pytorch():
    code = "import sys, pmae.cli; pmae.cli.build_parser(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "changes", [{"batch_size": 256}, {"masking": "patch"}, {"budget": 99}, {"preset": "best"}]
)
def test_a_config_and_its_restored_copy_change_alike(preset, changes):
    config = Config(preset=preset)
    restored = Config(**config.as_dict())
    assert hash(restored) == hash(config)
    assert restored.replace(**changes) == config.replace(**changes)


def test_a_rate_that_was_set_stays_and_a_derived_one_follows_the_batch():
    derived, same, other = (Config(preset="paper", lr=lr) for lr in (None, 3e-4, 1e-3))
    assert derived.lr == same.lr and derived != same
    rates = [c.replace(batch_size=256).lr for c in (derived, same, Config(**other.as_dict()))]
    assert rates == [1.5e-4, 3e-4, 1e-3]
    assert Config(**Config(lr=None).as_dict()) == Config(lr=None) != Config()
