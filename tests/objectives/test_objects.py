"""Object masks and their losses, against plain loops."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import CPU, TINY, arrays, blocks, refused, sample_of, save, stripes, with_masks

import pmae
from pmae import Config, PmaeError
from pmae.data.batches import Batch
from pmae.model import patchify
from pmae.objectives import build_objective
from pmae.objectives.adversary import Discriminator
from pmae.randomness import Draws, Stream
from pmae.training.step import Trainer
from pmae.transforms.objects import choose_objects, draw_objects
from pmae.transforms.patches import hidden_patches

SIZE, PATCH, SIDE = 32, 4, 8
OBJECTS = TINY | {"masking": "object", "patch_size": PATCH, "probes": "linear"}


def chosen(masks, seed=0, **settings):
    config = Config(**OBJECTS | settings).resolve(SIZE, 1)
    draws = Draws(seed, Stream.STEP, 0, CPU)
    drawn = draw_objects(draws, len(masks), max(1, int(masks.max())), config, config.ratio)
    choice = choose_objects(torch.as_tensor(masks), drawn, config)
    return drawn, choice, hidden_patches(choice.kept, SIDE**2)


def patches_of(mask, number, boxed):
    cells = {(y // PATCH, x // PATCH) for y, x in np.argwhere(mask == number).tolist()}
    if boxed and cells:
        ys, xs = zip(*cells, strict=True)
        cells = {(y, x) for y in range(min(ys), max(ys) + 1) for x in range(min(xs), max(xs) + 1)}
    return {y * SIDE + x for y, x in cells}


def indices(flags):
    return set(flags.nonzero().flatten().tolist())


@pytest.mark.parametrize("style", ["shape", "box", "mixed"])
@pytest.mark.parametrize(("object_ratio", "ratio"), [(0.5, 0.6), (1.0, 0.3), (0.01, 0.1)])
def test_the_choice_is_that_of_a_plain_loop(style, object_ratio, ratio):
    masks = blocks(150, SIZE)
    masks[::3] = np.triu(masks[::3])  # outlines that are not their boxes
    drawn, choice, hidden = chosen(masks, mask_style=style, object_ratio=object_ratio, ratio=ratio)
    room = math.ceil(ratio * SIDE**2)
    for row, mask in enumerate(masks):
        turns = zip(drawn["order"][row].tolist(), drawn["boxed"][row], strict=True)
        objects = [found for index, boxed in turns if (found := patches_of(mask, index + 1, boxed))]
        objects = objects[: max(1, int(object_ratio * len(objects) + drawn["rounding"][row]))]
        while len(objects) > 1 and len(set().union(*objects)) > room:
            objects.pop()
        wanted, found = set().union(*objects), indices(hidden[row])
        assert indices(choice.wanted[row]) == wanted and len(found) == room
        assert found >= wanted if len(wanted) <= room else found < wanted
    share = drawn["boxed"].float().mean()
    assert share == pytest.approx({"shape": 0, "box": 1, "mixed": 0.5}[style], abs=0.07)


def test_half_of_three_objects_is_one_or_two_and_none_is_preferred():
    masks = np.zeros((3000, SIZE, SIZE), np.uint8)
    masks[:, 0, 0], masks[:, 0, PATCH], masks[:, 0, 2 * PATCH] = 1, 2, 5
    wanted = chosen(masks)[1].wanted.float()
    assert set(wanted.sum(dim=1).tolist()) == {1, 2}
    assert wanted.mean(dim=0)[:3].tolist() == pytest.approx([0.5] * 3, abs=0.03)


def test_an_image_with_no_object_gets_random_patches():
    hidden = chosen(np.zeros((2000, SIZE, SIZE), np.uint8))[2].float()
    assert (hidden.sum(dim=1) == 39).all() and hidden.mean(dim=0).sub(39 / 64).abs().max() < 0.05


def test_masks_follow_the_crops_and_flips_of_a_step():
    """The objects are white on black, and all of them are to be hidden."""
    sample = sample_of(np.repeat(255 * (blocks(64, SIZE) > 0)[..., None], 3, 3).astype(np.uint8))
    settings = {"crop_area": 0.5, "object_ratio": 1, "ratio": 0.8, "mask_style": "shape"}
    trainer = Trainer(Config(**OBJECTS | settings).resolve(SIZE, 64), sample)
    stored, boxes, drawn = trainer.inputs(0)
    batch = stored.augmented(boxes, trainer.normalise)
    kept, _ = trainer.objective.choose(batch, drawn)
    brightest = patchify(trainer.normalise.undo(batch.images), PATCH).amax(dim=-1)
    assert (boxes[:, 3] < 0).any() and (brightest > 0.9).sum() > 200
    assert brightest.gather(1, kept).max() < 0.7


def objective_and_inputs(count=12, **settings):
    sample = sample_of(stripes(np.arange(count) % 3, size=SIZE))
    objective = build_objective(Config(**OBJECTS | settings).resolve(SIZE, count), sample)
    batch = Batch(next(sample.chunks()), sample.masks())
    return objective, batch, objective.draw(Draws(0, Stream.STEP, 0, CPU), count)


@pytest.mark.parametrize("target", ["pixels", "codes"])
def test_the_loss_is_the_patches_mean_plus_the_objects_mean(target):
    weights = {"patch_weight": 0.7, "object_weight": 2.0, "normalise_target": False}
    objective, batch, drawn = objective_and_inputs(target=target, **weights)
    model, choice = objective.model, choose_objects(batch.masks, drawn, objective.config)
    if target == "pixels":
        errors = (model(batch.images, choice.kept) - patchify(batch.images, PATCH)).square().mean(2)
    else:
        vectors = model.decoder.decode(model.encoder.encode(batch.images, choice.kept), choice.kept)
        codes = objective.tokenizer.codes(batch.images)[..., None]
        errors = -objective.code_head(vectors).log_softmax(dim=2).gather(2, codes)[..., 0]
    hidden, terms, bare = hidden_patches(choice.kept, SIDE**2), [], 0
    for row, mask in enumerate(batch.masks):
        by_pixel, under = (
            part[row].view(SIDE, SIDE).repeat_interleave(PATCH, 0).repeat_interleave(PATCH, 1)
            for part in (errors, hidden)
        )
        numbers = 1 + drawn["order"][row][choice.pixels[row].any(dim=1)]
        means = [by_pixel[(mask == number) & under].mean() for number in numbers]
        terms.append(sum(means) / len(means) if means else errors[row][hidden[row]].mean())
        bare += not means
    expected = 0.7 * errors[hidden].mean() + 2 * sum(terms) / len(terms)
    assert 0 < bare < len(terms)
    torch.testing.assert_close(objective(batch, drawn).loss, expected)


@pytest.mark.parametrize("settings", [{}, {"normalise_target": False}, {"target": "codes"}])
def test_a_painting_takes_nothing_from_the_hidden_patches(settings):
    objective, batch, drawn = objective_and_inputs(**settings)
    first = objective.pictures(batch, drawn)
    other = batch._replace(images=batch.images.where(first.hidden.isnan(), 5.0))
    torch.testing.assert_close(objective.pictures(other, drawn).reconstructed, first.reconstructed)


def test_one_backward_pass_gives_each_side_of_the_gan_its_own_gradient():
    torch.manual_seed(0)
    judge, real = Discriminator(3), torch.randn(4, 3, 16, 16)
    painted = torch.randn(4, 3, 16, 16, requires_grad=True)
    painters = F.mse_loss(judge(painted), torch.ones_like(judge(real)))
    judges = (judge(real) - 1).square().mean() + judge(painted).square().mean()
    expected = torch.autograd.grad(painters, painted) + torch.autograd.grad(
        judges, list(judge.parameters())
    )
    loss = judge.loss(real, painted)
    found = torch.autograd.grad(loss, [painted, *judge.parameters()])
    torch.testing.assert_close((loss, *found), (painters, *expected))


def test_the_tokenizer_learns_and_uses_its_codebook():
    def described(steps):
        objective, *_ = objective_and_inputs(target="codes", tokenizer_steps=steps)
        return objective.tokenizer.describe(sample_of(stripes(np.arange(12) % 3, SIZE, seed=1)))

    untrained, trained = described(1), described(60)
    assert trained["round_trip_error"] < 0.5 < untrained["round_trip_error"]
    assert 5 < trained["perplexity"] <= trained["codes_used"] <= trained["codes"] == 32


def test_passes_add_up_to_the_whole_batchs_step():
    def weights(**settings):
        sample = sample_of(stripes(np.arange(20) % 3, size=SIZE))
        config = Config(**OBJECTS, gan_weight=0.1, optimizer="adamw", precision="fp32", **settings)
        trainer = Trainer(config.resolve(SIZE, 20), sample)
        trainer.update.optimisers = [torch.optim.SGD(trainer.objective.parameters(), 1.0)]
        trainer.train_step()
        return trainer.objective.state_dict(), trainer.traces

    torch.testing.assert_close(weights(micro_batch=7), weights())


def test_a_step_with_objects_compiles_to_one_graph():
    sample = sample_of(stripes(np.arange(8) % 3, size=SIZE))
    trainer = Trainer(Config(**OBJECTS, gan_weight=0.1, precision="fp32").resolve(SIZE, 8), sample)
    traced = torch.compile(trainer.forward, fullgraph=True, dynamic=False, backend="eager")
    torch.testing.assert_close(traced(*trainer.inputs(0)), trainer.forward(*trainer.inputs(0)))


def test_a_second_stage_keeps_the_firsts_tokenizer_and_target(npz, tmp_path, monkeypatch):
    settings = OBJECTS | {"masking": "patch", "target": "codes", "codebook_size": 20}
    first = pmae.pretrain(npz, out=tmp_path / "first", **settings)
    monkeypatch.setenv("PMAE_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("pmae.objectives.vqgan._fit", lambda *_: pytest.fail("trained again"))
    second = pmae.pretrain(npz, out=tmp_path / "second", init_from=first, lr=1e-12, **OBJECTS)
    assert (second.config.target, second.config.codebook_size) == ("codes", 20)
    for name in ("tokenizer.codebook", "code_head.weight"):
        pair = (run.checkpoint.tensors[f"weights/{name}"] for run in (first, second))
        torch.testing.assert_close(*pair)
    assert second.result["objective"]["tokenizer"] == first.result["objective"]["tokenizer"]


def test_other_masks_make_another_run_for_objects_alone(tmp_path):
    content = with_masks(arrays())
    path = save(tmp_path / "a.npz", content)
    for masking in ("patch", "object"):
        pmae.pretrain(path, out=tmp_path / masking, **OBJECTS | {"masking": masking})
    save(path, content | {"train_masks": content["train_masks"][::-1]})
    assert pmae.pretrain(path, out=tmp_path / "patch", **OBJECTS | {"masking": "patch"}).finished
    with pytest.raises(PmaeError, match="other masks"):
        pmae.pretrain(path, out=tmp_path / "object", **OBJECTS)


@pytest.mark.parametrize("masks", [{}, {"train_masks": np.zeros((90, 16, 16), np.uint8)}])
def test_without_masks_the_remedy_is_segment(masks, tmp_path, capsys):
    path = save(tmp_path / "my set.npz", arrays() | masks)
    words = "pretrain", "--dataset", path, "--masking", "object", "--out", tmp_path / "run"
    assert f"pmae segment '{path}' --model" in refused(capsys, *words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"masking": "patch", "mask_style": "box"}, "applies to object masking"),
        ({"masking": "pca", "target": "codes"}, "applies to patch or object"),
        ({"masking": "object", "target": "image"}, "applies to component"),
        ({"masking": "object", "object_ratio": 50}, "from 0.01 to 1"),
        ({"masking": "object", "patch_weight": 0, "object_weight": 0}, "both 0"),
        ({"masking": "object", "target": "codes", "gan_weight": 1}, "needs pixels"),
        ({"micro_batch": 8}, "edge_weight to 0"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, words):
    with pytest.raises(PmaeError, match=words):
        Config(**settings)
