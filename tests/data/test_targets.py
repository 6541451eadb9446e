"""Boxes and masks stay with their image, and a rate with its sound."""

import io
import wave

import numpy as np
import pytest
import torch
from stoker import data
from stoker.data import audio, image
from streams import failure, plain, read, samples

PIXELS = np.zeros((4, 8, 3), np.uint8)
PIXELS[:, :2] = 255
MASK = (PIXELS[..., 0] > 0).astype(np.uint8)
SAMPLE = {"image": PIXELS, "boxes": [[0, 0, 2, 4]], "more": [[0, 0, 1, 1], [1, 1, 2, 2]], "mask": MASK, "depth": MASK}
FLIPPED = {
    "boxes": [[6, 0, 8, 4]],
    "more": [[7, 0, 8, 1], [6, 1, 7, 2]],
    "mask": MASK[:, ::-1].tolist(),
    "depth": MASK[:, ::-1].tolist(),
}
ONE = data.sequence([SAMPLE])


def moved(pipeline, on="image"):
    """For each sample, the fields that follow a flip."""
    rows = read(pipeline.map(image.RandomHorizontalFlip(1.0), on=on))
    assert all(row[key] in (FLIPPED[key], plain(SAMPLE[key])) for row in rows for key in row.keys() & FLIPPED)
    return sorted(sorted(key for key in FLIPPED if row.get(key) == FLIPPED[key]) for row in rows)


def test_targets_add_up():
    first = ONE.with_targets("image", boxes="boxes").with_targets("image", masks="mask")
    assert moved(first) == [["boxes", "mask"]]
    assert moved(first.with_targets("image", boxes="more", masks="depth")) == [["boxes", "depth", "mask", "more"]]
    assert moved(first.with_targets("image")) == [[]]


def test_targets_outlast_mix_and_zip():
    masked = data.sequence([{"image": PIXELS, "mask": MASK}]).with_targets("image", masks="mask")
    boxed = data.sequence([{"image": PIXELS, "boxes": SAMPLE["boxes"]}]).with_targets("image", boxes="boxes")
    assert moved(data.mix([masked, data.mix([boxed, masked])])) == [["boxes"], ["mask"], ["mask"]]
    assert moved(data.zip(masked, data.sequence([1])).map(lambda pair: pair[0])) == [["mask"]]
    typo = ONE.with_targets("image", masks="msk")
    assert 'no field "msk"' in str(failure(data.mix([typo, typo]).map(image.Resize(2), on="image")))


def test_targets_outlast_renaming():
    pipeline = ONE.with_targets("image", boxes="boxes")
    assert moved(pipeline.map(lambda it: {"pixels": it["image"], "boxes": it["boxes"]}), on="pixels") == [["boxes"]]
    assert moved(pipeline.map(lambda it: {**it, "pixels": it["image"]}), on="pixels") == [[]]
    renamed = pipeline.map(lambda it: {"image": it["image"], "more": it["more"]}).with_targets("image", boxes="more")
    assert moved(renamed) == [["more"]]


def test_each_field_of_boxes_keeps_its_own_labels():
    sample = {"image": PIXELS, "a": [[0, 0, 0, 0], [0, 0, 2, 2]], "labels": [1, 2], "b": [[0, 0, 2, 2]], "kinds": [3]}
    pipeline = data.sequence([sample]).with_targets("image", boxes="a").with_targets("image", boxes="b", labels="kinds")
    (row,) = read(pipeline.map(image.SanitizeBoundingBoxes(), on="image"))
    assert (row["a"], row["labels"], row["b"], row["kinds"]) == ([[0, 0, 2, 2]], [2], [[0, 0, 2, 2]], [3])


def test_targets_that_would_stay_behind_are_refused():
    pipeline = ONE.with_targets("image", boxes="boxes", masks="mask")
    for start in (pipeline, data.mix([pipeline, pipeline])):
        with pytest.raises(ValueError, match=r"(?s)fliplr is given only.*'boxes' and 'mask'.*keeps_geometry=True"):
            start.map(np.fliplr, on="image").load()
    with pytest.raises(ValueError, match="RandomCrop has already moved"):
        ONE.map(image.RandomCrop(2), on="image").with_targets("image", boxes="boxes")
    with pytest.raises(ValueError, match="can't follow 'other' too"):
        pipeline.with_targets("other", boxes="boxes")
    cropped = pipeline.map(lambda it: it[:, :4], on="image", keeps_geometry=True)
    assert "changed the image's size" in str(failure(cropped))


def test_targets_that_a_python_step_has_rearranged_are_named_again():
    pipeline, flip = ONE.with_targets("image", boxes="boxes"), image.RandomHorizontalFlip(1.0)
    pair = pipeline.map(lambda it: (it["image"], it["boxes"]))
    swapped = pair.with_targets(0, boxes=1).with_targets("image").map(lambda it: it[::-1])
    for start, on in ((pair, 0), (swapped, 1)):
        with pytest.raises(ValueError, match=rf"with_targets\({on}, "):
            start.map(flip, on=on)
    assert read(pair.with_targets(0, boxes=1).map(flip, on=0))[0][1] == FLIPPED["boxes"]
    renamed = pipeline.map(lambda it: {"img": it["image"], "bbox": it["boxes"]})
    assert 'with_targets("img", ' in str(failure(renamed.map(flip, on="img")))
    assert read(renamed.with_targets("img", boxes="bbox").map(flip, on="img"))[0]["bbox"] == FLIPPED["boxes"]
    assert read(renamed.with_targets("img").map(flip, on="img"))[0]["bbox"] == SAMPLE["boxes"]
    assert samples(pair.map(image.ToTensor(), on=0)) and samples(renamed.map(image.Grayscale(), on="img"))


def test_a_fixed_move_before_with_targets_is_refused_unless_it_is_meant():
    for operator in (image.Resize((4, 8)), image.CenterCrop((4, 8)), image.Pad(0)):
        with pytest.raises(ValueError, match="has already moved"):
            ONE.map(operator, on="image").with_targets("image", boxes="boxes")
        meant = ONE.with_targets("image").map(operator, on="image")
        assert moved(meant.with_targets("image", boxes="boxes")) == [["boxes"]]


def test_python_steps_that_move_nothing(images):
    pipeline = ONE.with_targets("image", boxes="boxes")
    assert moved(pipeline.map(lambda it: it // 2, on="image", keeps_geometry=True)) == [["boxes"]]
    paths = data.sequence([{"image": str(images / "0/00.jpg"), "boxes": []}]).with_targets("image", boxes="boxes")
    assert samples(paths.map(lambda it: np.fromfile(it, "u1").tobytes(), on="image").map(image.Decode(), on="image"))


def sound(rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, rate, 0, "NONE", ""))
        out.writeframes(np.arange(4000, dtype="<i2").tobytes())
    return data.sequence([{"sound": file.getvalue()}]).map(audio.Decode(), on="sound")


STEPS = {
    "gain": lambda it: it.map(lambda wave: wave * 0.5, on="sound"),
    "crop to doubles": lambda it: it.map(lambda wave: wave[:, :1600].astype(float), on="sound", where="local"),
    "tensor": lambda it: it.map(torch.from_numpy, on="sound").filter(bool).map(torch.Tensor.neg, on="sound"),
    "renamed": lambda it: it.map(lambda row: (row["sound"], 1)).map(lambda pair: {"sound": pair[0]}),
    "chunks": lambda it: it.flat_map(lambda row: [{"sound": part} for part in np.split(row["sound"], 2, 1)]),
    "batch": lambda it: it.batch(2),
    "padded": lambda it: it.padded_batch(2),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_sound_keeps_its_rate(name):
    mel = audio.MelSpectrogram(sample_rate=16000, n_mels=8)
    assert "44100 frames a second" in str(failure(STEPS[name](sound(44100)).map(mel, on="sound")))
    assert samples(STEPS[name](sound(16000)).map(mel, on="sound"))


def test_rates_of_spectrograms_mixed_batches_and_steps_that_resample():
    mel = audio.MelSpectrogram(sample_rate=16000, n_mels=8)
    spectrogram = sound(32000).map(audio.Spectrogram(), on="sound").map(audio.TimeMasking(2), on="sound")
    assert "32000 frames" in str(failure(spectrogram.map(audio.MelScale(8), on="sound")))
    assert "different rates" in str(failure(data.mix([sound(16000), sound(8000)]).batch(2).map(mel, on="sound")))
    assert samples(sound(32000).map(lambda wave: wave[:, ::2], on="sound", sample_rate=16000).map(mel, on="sound"))
