"""TensorFlow, JAX and Keras, each in a process of its own, and the examples."""

import re

import pytest
from stoker import data
from streams import failure, read
from support import PYTHON, ROOT, run, script

NO_COPY = """
import sys, numpy
from stoker import data
from stoker.data._workers import session

framework, addresses, wrapper_for = sys.argv[1], [], session.wrapper_for

def spy(memory, flavor):
    addresses.append(memory.__array_interface__["data"][0])
    return wrapper_for(framework)(memory, flavor)

session.wrapper_for = lambda _: spy
rows = [{"x": numpy.full((3, 5000), n, numpy.float32), "y": n, "ok": True, "name": "a"} for n in range(4)]
(batch,) = data.sequence(rows).map(dict).batch(4).load(framework=framework)
assert framework in type(batch["x"]).__module__ and batch["name"] == ["a"] * 4
assert numpy.from_dlpack(batch["x"]).ctypes.data == addresses[0]
assert numpy.array(batch["x"]).mean((1, 2)).tolist() == numpy.array(batch["y"]).tolist() == [0, 1, 2, 3]
try:
    assert [int(it[0]) for it in data.sequence([2**40]).batch(1).load(framework=framework)] == [2**40]
except OverflowError:
    assert framework == "jax"
"""


@pytest.mark.parametrize("framework", ["numpy", "torch", "tensorflow", "jax"])
def test_batches_are_not_copied(framework, tmp_path):
    run(PYTHON, script(tmp_path, NO_COPY), framework)


KERAS = """
import keras, numpy
from stoker import data

class Recorder(keras.Model):
    "Its one weight depends on the order of all the samples so far."
    def __init__(self):
        super().__init__()
        self.scale = self.add_weight(shape=(), initializer="zeros")
    def call(self, x):
        return x * self.scale

def fit(batches, **options):
    model = Recorder()
    model.compile(keras.optimizers.SGD(0.3), "mse")
    return model, model.fit(batches, verbose=0, **options).history["loss"]

rows = [{"x": numpy.float32([n / 10]), "y": numpy.float32([n % 3])} for n in range(10)]
for source in (data.sequence(rows), data.iterable(rows)):
    pipeline = source.shuffle().batch(4)
    loader = pipeline.load()
    batches = [(batch["x"], batch["y"]) for _ in range(3) for batch in loader]
    expected, _ = fit((batch for batch in batches), shuffle=False)
    for options in ({"epochs": 3}, {"epochs": 9, "steps_per_epoch": 1}):
        model, losses = fit(pipeline.load().for_keras("x", "y"), **options)
        assert len(losses) == options["epochs"] and numpy.allclose(model.scale.numpy(), expected.scale.numpy()), options

# A look at a batch uses up an epoch, and Keras starts with the whole of the next.
looked, moved = (data.sequence(rows).shuffle().batch(4).load() for _ in range(2))
next(iter(looked)), moved.set_epoch(1)
assert numpy.allclose(*(fit(loader.for_keras("x", "y"), epochs=2)[1] for loader in (looked, moved)))

ids = [([1] * (5 if n < 70 else 3), 1.0) for n in range(80)]
words = keras.Sequential([keras.layers.Embedding(2, 1), keras.layers.GlobalAveragePooling1D()])
words.compile("sgd", "mse")
words.fit(data.sequence(ids).padded_batch(8).load().for_keras(), epochs=2, verbose=0, shuffle=False)
assert words.optimizer.iterations.numpy() == 20

inputs = data.sequence(rows).batch(4).load().for_keras("x")
model.predict(inputs, steps=1, verbose=0)
for _ in range(2):
    assert numpy.allclose(model.predict(inputs, verbose=0), [row["x"] * model.scale.numpy() for row in rows])
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_trains_on_the_loaders_own_stream(backend, tmp_path):
    run(PYTHON, script(tmp_path, KERAS), env={"KERAS_BACKEND": backend, "KERAS_HOME": tmp_path})


TFRECORD = """
import pathlib, tensorflow as tf
from streams import check_resumes, failure, read
from stoker import data

def example(n):
    lists = {
        "n": {"int64_list": {"value": [-n]}},
        "ids": {"int64_list": {"value": range(n)}},
        "x": {"float_list": {"value": [n, 0.5]}},
        "b": {"bytes_list": {"value": [b"\\xff" * n]}},
    }
    return tf.train.Example(features={"feature": lists}).SerializeToString()

expected = [{"n": -n, "ids": list(range(n)), "x": [n, 0.5], "b": b"\\xff" * n} for n in range(9)]
for compression in ("GZIP", "ZLIB", ""):
    with tf.io.TFRecordWriter("records", compression) as writer:
        for n in range(9):
            writer.write(example(n))
    assert read(data.tfrecord("records", lists=["ids"])) == expected
    check_resumes(data.tfrecord("records", raw=True).batch(2))

path = pathlib.Path("records")
whole = path.read_bytes()
path.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
assert failure(data.tfrecord(path)).record == 9 and len(read(data.tfrecord(path), on_error="skip")) == 8
path.write_bytes(whole[:-2])
assert "cut short" in str(failure(data.tfrecord(path)))
"""


def test_tfrecords_that_tensorflow_wrote(tmp_path):
    run(PYTHON, script(tmp_path, TFRECORD), cwd=tmp_path, env={"PYTHONPATH": ROOT / "tests/data"})


def test_public_tfrecords(formats):
    assert read(data.tfrecord(formats / "tfrecord/example.tfrecord"))[0]
    assert "SequenceExample" in str(failure(data.tfrecord(formats / "tfrecord/sequence_example.tfrecord")))


@pytest.mark.parametrize("framework", ["torch", "keras", "jax"])
def test_the_examples_learn(framework, tmp_path):
    output = run(PYTHON, ROOT / f"examples/data/train_{framework}.py", env={"KERAS_HOME": tmp_path}).stdout
    losses = [float(loss) for loss in re.findall(r"loss:? (\d+\.\d+)", output)]
    assert losses[-1] < 0.7 * losses[0] and "Plan for rank 0" in output
