"""WAV files that soundfile reads as floats."""

import io

import numpy as np
import soundfile
from harness import attempt, fetched, main, scenario

EVERY_VALUE = np.arange(-32768, 32768).astype(np.int16)


def wav(channels=1, **options):
    file = io.BytesIO()
    soundfile.write(
        file, np.random.permutation(EVERY_VALUE.repeat(4)).reshape(-1, channels), 16000, **{"format": "WAV", **options}
    )
    return file.getvalue()


def read_in_every_way(contents):
    def with_file(function):
        with soundfile.SoundFile(io.BytesIO(contents)) as file:
            return function(file), file.tell()

    ways = [{}, {"dtype": "float32"}, {"dtype": "int32"}, {"start": 7, "stop": -9, "always_2d": True}]
    ways += [
        {"frames": 280000, "fill_value": 0.5},
        {"dtype": "float16"},
        {"out": np.ones((160000, 2), np.float32)[::2]},
    ]
    return [
        *(attempt(lambda way=way: soundfile.read(io.BytesIO(contents), **way)) for way in ways),
        with_file(lambda file: [file.read(80000, "float32") for _ in range(5)]),
        with_file(lambda file: list(file.blocks(80000, overlap=100))),
        with_file(lambda file: (file.read(out=(out := np.ones((280000, file.channels)))), out)),
    ]


@scenario
def pcm():
    others = [wav(subtype="PCM_24"), wav(subtype="FLOAT"), wav(subtype="ULAW"), wav(format="FLAC")]
    files = [wav(), wav(2), wav(4, format="WAVEX"), wav(endian="BIG"), wav()[:-30001], *others]
    return fetched(read_in_every_way, files * 2, batch_size=3)


if __name__ == "__main__":
    main()
