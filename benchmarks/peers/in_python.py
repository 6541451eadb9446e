"""The pipelines as Python data sets, for the peers that have no operators of their own for them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import torch
import workloads as w

# The loaders bring their own threads, and torch's would only spin.
torch.set_num_threads(1)


@dataclass
class Samples:
    items: Sequence[Any]
    function: Callable[[Any], Any]
    batch: int = w.BATCH
    collate: Callable[[list[Any]], Any] = torch.stack

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.function(self.items[index])

    def order(self) -> list[int]:
        return random.sample(range(len(self)), len(self))


def decode(path: str) -> Any:
    from PIL import Image

    picture = Image.open(path)
    picture.load()
    return picture


def augment() -> Any:
    from torchvision import transforms as t

    return t.Compose(
        [t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(w.MEAN, w.STD, inplace=True)]
    )


def imagenet(folder: str) -> Samples:
    steps = augment()
    return Samples(w.files(folder), lambda path: steps(decode(path)))


def cached(folder: str) -> Samples:
    return Samples([decode(path) for path in w.files(folder)], augment())


def simclr(folder: str) -> Samples:
    from torchvision import transforms as t

    colour = t.ColorJitter(0.1, 0.1, 0.1, 0.1), t.Grayscale(), t.GaussianBlur(11)
    steps = t.Compose(
        [
            decode,
            t.RandomResizedCrop(244),
            t.RandomHorizontalFlip(),
            *colour,
            t.ToTensor(),
            t.Normalize(w.GRAY_MEAN, w.GRAY_STD),
        ]
    )
    return Samples(w.files(folder), steps)


def ssd(folder: str) -> Samples:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    geometry = v2.RandomZoomOut((123, 117, 104)), v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()
    rest = v2.RandomHorizontalFlip(), v2.RandomPhotometricDistort(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
    steps = v2.Compose([*geometry, *rest])

    def load(item: tuple[str, Any]) -> Any:
        picture = decode(item[0])
        boxes = tv_tensors.BoundingBoxes(item[1], format="XYXY", canvas_size=picture.size[::-1])
        return steps({"image": picture, "boxes": boxes, "labels": torch.arange(7)})

    return Samples([(path, w.boxes(path)) for path in w.files(folder)], load, w.SSD_BATCH, list)


def token_ids() -> Callable[[str], Any]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(w.TOKENIZER).compile()
    return lambda line: [w.END_OF_TEXT, *tokenizer.encode(line).ids[: w.MOST_TOKENS], w.END_OF_TEXT]


def padded(rows: Sequence[Sequence[int]]) -> Any:
    ids = numpy.zeros((len(rows), max(map(len, rows))), numpy.int64)
    for target, row in zip(ids, rows, strict=True):
        target[: len(row)] = row
    return ids


def text(folder: str) -> Samples:
    """Ids are padded first and embedded a batch at a time, which copies each row once."""
    table = torch.from_numpy(w.embeddings())
    return Samples(
        w.lines(folder), token_ids(), w.TEXT_BATCH, lambda rows: torch.embedding(table, torch.from_numpy(padded(rows)))
    )


def spectrum() -> Callable[[Any], Any]:
    """From sound at 8 kHz. A power spectrogram has no phases, so it is stretched without torchaudio's vocoder."""
    from torchaudio import transforms as t

    def stretch(power: Any) -> Any:
        times, power = torch.arange(0, power.shape[-1], 0.8), torch.nn.functional.pad(power, (0, 2))
        before = times.long()
        return torch.lerp(power.index_select(-1, before), power.index_select(-1, before + 1), times % 1)

    first, rest = (
        t.Spectrogram(400),
        torch.nn.Sequential(t.TimeMasking(80), t.FrequencyMasking(80), t.MelScale(256, 8000)),
    )
    return lambda sound: rest(stretch(first(sound)))


def speech(folder: str) -> Samples:
    import soundfile
    from torchaudio.transforms import Resample

    resample, steps = Resample(48000, 8000), spectrum()

    def load(path: str) -> Any:
        return steps(resample(torch.from_numpy(soundfile.read(path, dtype="float32")[0])[None]))

    return Samples(w.files(folder), load, w.SPEECH_BATCH, list)


def words(folder: str) -> Samples:
    """Plain Python on small samples: drops words at random, and counts the rest by their hashes."""

    def count(line: str) -> Any:
        counts = [0.0] * 256
        for word in line.lower().split():
            counts[sum(word.encode()) % 256] += random.random() > 0.1
        return torch.tensor(counts)

    return Samples(w.lines(folder), count)
