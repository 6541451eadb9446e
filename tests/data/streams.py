"""Reads and compares streams."""

import hashlib
import io
import json
import tarfile

import numpy as np
import pytest
from stoker import data


def plain(value):
    """As lists, dicts and numbers, which `==` can compare."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def samples(pipeline, **options):
    with pipeline.load(**options) as loader:
        return list(loader)


def read(pipeline, **options):
    return plain(samples(pipeline, **options))


def apply(value, *operators, **options):
    pipeline = data.sequence([value])
    for operator in operators:
        pipeline = pipeline.map(operator)
    (result,) = samples(pipeline, **options)
    return result


def failure(pipeline, **options):
    with pytest.raises(data.DataError) as caught:
        samples(pipeline, **options)
    return caught.value


def digest(value):
    def describe(item):
        if isinstance(item, bytes):
            return item.hex()
        array = np.asarray(item)
        return [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(value, default=describe).encode()).hexdigest()[:16]


def check_resumes(pipeline, **options):
    """From after every batch of two epochs, a new loader gives what the unbroken one did."""
    states, stream = [], []
    with pipeline.load(**options) as loader:
        for epoch in range(2):
            states.append((epoch, len(stream), loader.state_dict()))
            for batch in loader:
                stream.append(digest(batch))
                states.append((epoch, len(stream), loader.state_dict()))
    assert stream
    for epoch, done, state in states:
        assert len(json.dumps(state)) < 2000
        with pipeline.load(**options) as loader:
            loader.load_state_dict(json.loads(json.dumps(state)))
            assert [digest(batch) for _ in range(epoch, 2) for batch in loader] == stream[done:], state


def tar_of(members, **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", **options) as archive:
        for name, contents in members:
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return file.getvalue()


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
