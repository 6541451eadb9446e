"""What is remembered and what is not, shown with soundfile, torchaudio, NumPy and h5py."""

import io
import json
import logging
import os
import pickle
import random
import sys
import types
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

from soundfile import read as imported_before_torch

# isort: split
import h5py
import numpy as np
import soundfile
import torch
import torchaudio
from checks import main, patched, probes_pass, rewrite, run
from torchaudio import functional, transforms

from _stoker import _native  # isort: skip
from _stoker._agent.lazy import guards  # isort: skip
from _stoker._agent.libraries.pure_call import function  # isort: skip
from _stoker._agent.libraries.recordings import RATE, sound  # isort: skip
from _stoker._agent.libraries.torchaudio import TORCHAUDIO  # isort: skip
from _stoker._agent.pure import calls, describing, history, identity, restoring, sources  # isort: skip
from _stoker._agent.pure.library import Library, Refused  # isort: skip
from _stoker._agent.verify import installation  # isort: skip

SOUND = torch.from_numpy(sound())[None]
TILES = np.arange(4 * 96 * 96).reshape(4, 96, 96).astype("int32") % 1009


def declared(cache, body, name="toy"):
    """A function of a library of its own, declared pure, whatever it does."""
    path = Path(cache.folder, f"{name}.py")
    path.write_text(f"import logging, random, warnings\nimport numpy as np, torch\ndef call(x, *a):\n    {body}\n")
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    function(Library((name,)), name, "call").install(module, name)
    return module.call


def check_each_declared_call(_):
    probes_pass("numpy", "h5py", "soundfile", "torchaudio")


def check_changed_sound_files(cache):
    for name in ("a.wav", "a.flac"):
        path = f"{cache.folder}/{name}"
        soundfile.write(path, sound(), RATE)

        def parts(path=path):
            with soundfile.SoundFile(path) as file:
                return soundfile.read(path), file.seek(50), file.read(99), file.tell(), file.read(9)

        cache.learns(parts)
        rewrite(path, lambda other: soundfile.write(other, sound() / 4, RATE))
        cache.learns(parts)
        os.link(path, copy := f"{cache.folder}/copy-{name}")
        cache.hits(lambda copy=copy: imported_before_torch(Path(copy)))
        os.remove(path)
        cache.never_hits(parts)


def check_a_file_replaced_while_it_is_open(cache):
    path, other = f"{cache.folder}/a.flac", f"{cache.folder}/b.flac"
    soundfile.write(other, sound() / 4, RATE)
    cache.run(lambda: soundfile.SoundFile(other).read())

    def read():
        soundfile.write(path, sound(), RATE)
        soundfile.write(other, sound() / 4, RATE)
        with soundfile.SoundFile(path) as file:
            os.replace(other, path)
            return file.read()

    cache.never_hits(read)


def check_a_file_that_changes_during_the_call(cache):
    path = Path(cache.folder, "text")
    read = declared(cache, "open(a[0], 'w').write('new'); return np.frombuffer(open(a[0], 'rb').read(), 'u1').copy()")
    module = sys.modules["toy"]
    module.call = read.__wrapped__
    function(Library(("toy",)), "toy", "call", lambda _, path: (sources.file_at(path), ())).install(module, "toy")
    cache.never_hits(lambda: (path.write_text("old"), module.call(None, str(path))))


def check_changed_archives(cache):
    path = f"{cache.folder}/a.npz"
    np.savez_compressed(path, x=TILES, y=TILES + 1, objects=np.array([{}] * 40000), small=TILES[0, 0])

    def read(key, opened=lambda: open(path, "rb"), **options):  # noqa: SIM115
        with opened() as file:
            return np.load(file, **options)[key], file.tell()

    for key in "xy":
        cache.learns(lambda key=key: read(key))
    cache.learns(lambda: read("x", lambda: io.BytesIO(Path(path).read_bytes())))
    for key in ("objects", "small", "absent"):
        cache.never_hits(lambda key=key: read(key, allow_pickle=True))
    contents = bytearray(Path(path).read_bytes())
    contents[200] ^= 1
    rewrite(path, lambda other: Path(other).write_bytes(contents))
    cache.never_hits(lambda: read("x"))
    cache.hits(lambda: read("y"))


def write_table(path, values=TILES, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **{"chunks": (1, 48, 96), "compression": "gzip", **options})


def check_selections_of_hdf5(cache):
    path, draw = f"{cache.folder}/a.h5", random.Random(0)
    write_table(path, TILES.astype(">i4"), shuffle=True, chunks=(2, 40, 50))

    def part(length):
        ends = [draw.choice([None, draw.randint(-length - 2, length + 2)]) for _ in range(2)]
        odd = [np.int64(1), ..., None, [0, 2], length, True, slice(None, None, -1), slice(0, 2, 0), slice(0.5, 2)]
        return draw.choice(
            [draw.randrange(-length, length), *[slice(*ends, draw.choice([None, 1, 3]))] * 3, draw.choice(odd)]
        )

    hits = 0
    with h5py.File(path) as file:
        for _ in range(150):
            index = tuple(part(length) for length in (*TILES.shape, 2)[: draw.choice([0, 1, 2, 3, 3, 3, 4])])
            cache.same(lambda index=index: file["x"][index])
            hits += cache.same(lambda index=index: file["x"][index])[0]
        assert hits > 40
        cache.same(lambda: file["x"][1, 3:70, 5:90])
        cache.hits(lambda: file["x"][1, 7:75, 1:80])


def check_changed_hdf5(cache):
    path = f"{cache.folder}/a.h5"

    def read(mode="r"):
        with h5py.File(path, mode) as file:
            return file["x"][1]

    write_table(path)
    cache.learns(read)
    cache.never_hits(lambda: read("r+"))
    rewrite(path, lambda other: write_table(other, TILES // 8))
    cache.learns(read)
    # The same chunks, as another type.
    rewrite(path, lambda other: write_table(other, (TILES // 8).view("float32")))
    cache.learns(read)
    with h5py.File(path) as file:
        table = file["x"]
        table[1]
        rewrite(path, lambda other: write_table(other, (TILES // 8 + 1).view("float32")))
        cache.never_hits(lambda: table[1])
    with h5py.File(path, "w") as file:
        file.create_dataset("x", TILES.shape, "i4", compression="gzip", fillvalue=7)
    cache.never_hits(read)


def check_changed_arguments(cache):
    cases = [(SOUND, 8000), (SOUND, 4000), (SOUND.double(), 8000), (SOUND.view(2, -1), 8000), (SOUND[:, ::2], 8000)]
    for samples, rate in cases:
        cache.learns(lambda samples=samples, rate=rate: functional.resample(samples, RATE, rate))
    cache.learns(lambda: functional.resample(SOUND, RATE, 8000, rolloff=0.9))
    samples = SOUND.clone()
    cache.hits(lambda: functional.resample(samples, RATE, 8000))
    # torch doesn't see this write.
    samples.numpy()[0, 4321] += 1e-6
    cache.learns(lambda: functional.resample(samples, RATE, 8000))
    echo = declared(cache, "return x * a[0]")
    for factor in (1, 1.0, True, 0.0, -0.0, np.float32(1), np.int8(1)):
        cache.learns(lambda factor=factor: echo(np.ones(3, "int8"), factor))


def check_changed_weights(cache):
    mel = transforms.MelSpectrogram(n_mels=20)
    cache.learns(lambda: mel(SOUND))
    cache.hits(lambda: transforms.MelSpectrogram(n_mels=20)(SOUND))
    mel.mel_scale.fb.data[3, 0] += 1
    cache.learns(lambda: mel(SOUND))
    mel.spectrogram.window.numpy()[7] = 0
    cache.learns(lambda: mel(SOUND))
    mel.spectrogram.power = 1.0
    cache.learns(lambda: mel(SOUND))


def check_changed_global_state(cache):
    def features():
        return transforms.MelSpectrogram(n_mels=20)(SOUND), functional.resample(SOUND, RATE, 8000)

    cache.learns(features)
    with torch.autocast("cpu"):
        assert cache.same(features)[0] == 0
    changes = [
        (torch.set_num_threads, 2, 1),
        (torch.set_default_dtype, torch.float64, torch.float32),
        (torch.set_flush_denormal, True, False),
        (torch._C._set_mkldnn_enabled, False, True),
        (lambda how: np.seterr(under=how), "raise", "ignore"),
    ]
    for change, value, usual in changes:
        change(value)
        try:
            cache.learns(lambda: functional.resample(SOUND, RATE, 8000))
        finally:
            change(usual)
        cache.hits(features)
    with torch.device("cpu"):
        cache.never_hits(features)


def check_changed_libraries(cache):
    def resampled():
        return functional.resample(SOUND, RATE, 8000)

    cache.learns(resampled)
    for library in (torchaudio, torch, np):
        with patched(library, "__version__", "99.0"):
            cache.learns(resampled)
    # Another build of the same version, and the same one installed again.
    describe = installation._describe_file
    for changed in ("libtorch_cpu", "torchaudio/__init__.py"):
        with patched(installation, "_describe_file", lambda path, it=changed: (describe(path), it in path)):
            identity._build.cache_clear()
            cache.learns(resampled)
    identity._build.cache_clear()
    cache.hits(resampled)
    # Edited source, with the same names and lines.
    for factor in (2, 3):
        cache.learns(partial(declared(cache, f"return x * {factor}"), SOUND))


def check_patches(cache):
    mel, inner, made = transforms.MelSpectrogram(n_mels=20), torchaudio.functional.functional, []

    def counting(stock):
        return lambda *arguments, **keywords: made.append(1) or stock(*arguments, **keywords)

    cache.learns(lambda: mel(SOUND))
    places = [
        (transforms.MelSpectrogram, "forward"),
        (transforms.Spectrogram, "forward"),
        (inner, "_get_spec_norms"),
        (torch, "matmul"),
        (torch.nn.functional, "pad"),
        (torch.Tensor, "transpose"),
        (mel.mel_scale, "forward"),
    ]
    for owner, name in places:
        with patched(owner, name, counting(getattr(owner, name))):
            made.clear()
            cache.same(lambda: mel(SOUND))
            cache.same(lambda: mel(SOUND))
            assert len(made) >= 4 and len(made) % 4 == 0, name
        cache.hits(lambda: mel(SOUND))
    assert any("has been patched: `matmul` is from __main__" in note for note in run.notes)
    with mock.patch("torch.stft", wraps=torch.stft) as stft:
        cache.same(lambda: mel(SOUND))
        assert stft.call_count == 2
    with patched(inner._get_spec_norms, "marker", 0), mock.patch.object(torch, "matmul", torch.mul):
        assert "it has no entry" in cache.same(lambda: mel(SOUND))[1][0]
    code, inner._get_spec_norms.__code__ = inner._get_spec_norms.__code__, (lambda _: (True, False)).__code__
    try:
        assert "is from" in cache.same(lambda: mel(SOUND))[1][0]
    finally:
        inner._get_spec_norms.__code__ = code


def check_the_agents_guards_change_no_key(cache):
    call = declared(cache, "return torch.stack([x.data.as_subclass(torch.Tensor), torch.nn.Parameter(x).detach()])")
    cache.learns(lambda: call(SOUND))
    guards.raise_guards(cache.trial)
    try:
        cache.hits(lambda: call(SOUND))
    finally:
        cache.trial.close()


def check_hooks_and_subclasses(cache):
    class Louder(transforms.AmplitudeToDB):
        def forward(self, x):
            return super().forward(x) + random.random()

    mel = transforms.MelSpectrogram(n_mels=20)
    cache.learns(lambda: mel(SOUND))
    cache.never_hits(lambda: Louder()(SOUND))
    for register in (mel.mel_scale.register_forward_hook, torch.nn.modules.module.register_module_forward_hook):
        with register(lambda module, _, result: result + 1):
            cache.same(lambda: mel(SOUND))
    cache.hits(lambda: mel(SOUND))


def check_neighbours_in_a_sequential_are_one_chain(cache):
    class Noting(torch.nn.Module):
        def forward(self, x):
            seen.append(type(x))
            return x + 1

    resample, mel, seen = transforms.Resample(RATE, 8000), transforms.MelSpectrogram(n_mels=20), []
    decibels, deltas = transforms.AmplitudeToDB(), transforms.ComputeDeltas()
    cases = [
        ([resample, mel, decibels, transforms.TimeMasking(5)], 1),
        ([resample, Noting(), mel, decibels], 2),
        ([resample, mel, deltas, deltas], 1),
        ([deltas, deltas, decibels], 3),
    ]
    for modules, entries in cases:
        chain = partial(torch.nn.Sequential(*modules), SOUND)
        cache.same(chain)
        assert cache.same(chain) == (entries, [])
    chain = torch.nn.Sequential(resample, mel, decibels)
    decibels.top_db = 10
    cache.learns(lambda: chain(SOUND))
    cache.same(lambda: chain(SOUND[:, :9]))
    with mel.register_forward_pre_hook(lambda _, x: seen.append(type(x[0]))):
        cache.same(lambda: chain(SOUND))
    with patched(transforms.AmplitudeToDB, "__call__", lambda _, x: seen.append(type(x))):
        cache.same(lambda: chain(SOUND))
    with mel.mel_scale.register_forward_hook(lambda _, x, y: y * 2):
        cache.same(lambda: chain(SOUND))
    assert set(seen) == {torch.Tensor}


def check_effects(cache):
    bodies = [
        "return x * random.random()",
        "return x * np.random.rand()",
        "np.random.randn(); return x * 2",
        "return x * torch.rand(1)",
        "warnings.warn('look'); return x * 2",
        "return torch.from_numpy(x.numpy() / 0)",
        "logging.getLogger('toy').error('look'); return x * 2",
        "x += 1; return x * 2",
        "a[0].append(1); return x * 2",
        "return x[0]",
        "y = x * 2; return y, y[0]",
        "return (x * 2).expand(3, -1)",
        "return (x.numpy() * 2)[:, ::-1]",
        "return x * 2, object",
        "raise ValueError('no')",
    ]
    logging.getLogger("toy").addHandler(logging.NullHandler())
    for body in bodies:
        call = declared(cache, body)
        cache.never_hits(lambda call=call: call(SOUND.clone(), []))
    cache.never_hits(lambda: torchaudio.compliance.kaldi.fbank(SOUND, dither=0.1))
    cache.never_hits(lambda: transforms.Spectrogram()(SOUND.clone().requires_grad_()).grad_fn.name())
    call = declared(cache, "warnings.warn('look'); return x * 2")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        filters = list(warnings.filters)
        cache.run(lambda: call(SOUND))
        assert warnings.filters == filters
    cache.misses(lambda: call(SOUND))


def check_results_are_as_stocks(cache):
    bodies = [
        "return x.T * 2, (x * 2)[:, 5:900:3], (x * 2).view(2, 40, 100).permute(2, 0, 1)[3:], x.sum(), x[:0] * 2",
        "return x.to(torch.complex64), x > 0, x.shape, x.dtype, x.device, slice(1, None), ..., range(3)",
        "y = x.numpy().reshape(80, 100); return (y * 2).T, (y * 2)[::2, 1:], y.astype('>f8'), y.astype('q'), y.max()",
        "y = np.array(['a', 'bc']); y.flags.writeable = False; return y, np.array(b'x'), np.bytes_(b''), y[1], y.dtype",
        "return {'a': [1, 2.5, None, float('nan'), -0.0, 2**70], (1, 'é\\udc80'): {}, 3: np.float32}",
    ]
    for body in bodies:
        cache.learns(partial(declared(cache, body), SOUND))
    call = declared(cache, "y = x * 2; return x, y, y")
    cache.learns(lambda: call(SOUND))
    given, first, second = cache.run(lambda: call(SOUND))
    assert given is SOUND and first is second
    first += 1
    cache.hits(lambda: call(SOUND))


def check_an_entry_is_only_data(_):
    def restored(head, length=0):
        entry = types.SimpleNamespace(head=json.dumps(head).encode(), length=length, read_into=lambda _: True)
        return restoring.restore(entry, describing.Arguments(TORCHAUDIO))

    assert restored(["tuple", 1, ["list"]]) == (1, [])
    heads = [
        (["object", "subprocess", "Popen", None], 0),
        (["object", "torchaudio.transforms", "Resample", None], 0),
        (["enum", "torchaudio", "load", "x"], 0),
        (["type", "builtins", "eval"], 0),
        (["function", "os", "system"], 0),
        (["torch.dtype", "load"], 0),
        (["array", "O", [1], [8], True], 8),
        (["array", "f", [1 << 40], [4], True], 8),
        (["array", "f", [2], [-4], True], 8),
        (["tensor", "torch.float32", [-1, -2], [1, 1], 0], 8),
        (["list"], 8),
        (["same", 0], 0),
    ]
    for head, length in heads:
        try:
            restored(head, length)
        except Refused:
            continue
        raise AssertionError(head)


def check_only_what_was_on_disk_outlives_the_run(cache):
    path = f"{cache.folder}/a.flac"
    soundfile.write(path, sound(), RATE)
    spectrogram = transforms.Spectrogram()

    def features(source):
        return spectrogram(torch.from_numpy(soundfile.read(source, dtype="float32")[0])[None])

    cache.learns(lambda: features(io.BytesIO(Path(path).read_bytes())))
    assert cache.same(lambda: features(path))[0] == 0
    settings = f"{cache.folder}/cache", 1 << 30, "", run.settings["started"] + 1, f"{cache.folder}/another run"
    cache.trial._engine = _native.Engine(None, settings)
    cache.hits(lambda: features(path))
    cache.misses(lambda: features(io.BytesIO(Path(path).read_bytes())))


def check_inputs_that_never_repeat_are_not_hashed(cache):
    call, hashed, digest = declared(cache, "return x * 2"), [], describing.Arguments.digest

    def share_hashed(inputs):
        """In a new worker, to which every call seems slow and worth keeping."""
        kept = history.History(1)
        kept.saving = lambda *_: 1.0
        hashed.clear()
        with (
            patched(calls.Call, "history", lambda *_: kept),
            patched(calls._Attempt, "_is_wanted", lambda *_: True),
            patched(describing.Arguments, "digest", lambda self, x: hashed.append(id(x)) or digest(self, x)),
        ):
            assert all(
                (y == x * 2).all() for x, y in zip(inputs, cache.run(lambda: list(map(call, inputs))), strict=True)
            )
        return len({*hashed} & {*map(id, inputs)}) / len(inputs)

    inputs = [np.full(500, at) for at in range(200)]
    assert share_hashed(inputs) < 0.02
    assert share_hashed(inputs) > 0.98 and share_hashed(inputs) > 0.98 and cache.trial.hits > 196
    # These differ only where a sketch doesn't look.
    assert share_hashed([np.arange(500) * (np.arange(500) == 1) * at for at in range(200)]) < 0.06


def check_the_cut_of_a_chain(_):
    assert history.best_cut([1, 9, 10], [50, 50, 80]) == 2
    assert history.best_cut([1, 9.9, 10], [50, 50, 400]) == 1
    assert history.best_cut([1, 10, 10], [1, 50, 50]) == 2


def check_scripting_compiling_and_pickling(cache):
    mel = transforms.MelSpectrogram(n_mels=20)
    expected = mel(SOUND)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # torch 2.16 has no TorchScript.
        if hasattr(torch.jit, "script"):
            for model in (torch.jit.script(mel), cache.run(lambda: torch.jit.trace(mel, SOUND * 2))):
                assert torch.equal(model(SOUND), expected)
    for value in (functional.resample, soundfile.read, imported_before_torch):
        assert pickle.loads(pickle.dumps(value)) is value
    assert torch.equal(pickle.loads(pickle.dumps(mel))(SOUND), expected)
    if os.environ.get("TEST_COMPILE"):
        model = torch.nn.Sequential(transforms.AmplitudeToDB(), transforms.ComputeDeltas())
        assert torch.equal(torch.compile(model, backend="eager", fullgraph=True)(expected), model(expected))


if __name__ == "__main__":
    main(globals())
