"""Input pipelines that optimize themselves. A source gives a `Pipeline`, and `Pipeline.load` gives a `Loader`."""

from . import audio, image, text
from ._errors import DataError
from ._loader import Loader
from ._pipeline import Pipeline, mix, zip
from ._sources import csv, files, image_folder, iterable, jsonl, lines, parquet, sequence, tfrecord, webdataset

__all__ = [
    "DataError",
    "Loader",
    "Pipeline",
    "audio",
    "csv",
    "files",
    "image",
    "image_folder",
    "iterable",
    "jsonl",
    "lines",
    "mix",
    "parquet",
    "sequence",
    "text",
    "tfrecord",
    "webdataset",
    "zip",
]
