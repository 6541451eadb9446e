"""Real samples are compared with stock: a few by default, and more under `--verify`, where a difference fails."""

import json

from support import PYTHON, STOKER, run, run_with_report, script

# A Pillow that differs from every real one, but not on the self-check's small images.
BEFORE_TORCH = """
from PIL import Image, ImageEnhance
enhance = ImageEnhance._Enhance.enhance
ImageEnhance._Enhance.enhance = lambda self, factor: enhance(self, factor * (0.9 if self.image.width > 60 else 1))
"""
LOADERS = """
import sys, numpy, torch
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from torchvision.transforms import functional as f

files = sorted(Path(sys.argv[1]).glob("*/*.jpg"))
darken = lambda image: f.adjust_brightness(image, 0.5)

def is_stock(name, step, **options):
    sample = lambda _, index: step(Image.open(files[index % 9]).convert("RGB").resize((64, 64)), index)
    dataset = type(name, (), {"__len__": lambda _: 24, "__getitem__": sample})()
    expected = torch.stack([dataset[it] for it in range(24)])
    loader = torch.utils.data.DataLoader(dataset, 6, **options)
    return all(torch.cat(list(loader)).equal(expected) for epoch in range(3))
"""


def test_a_loader_that_differs_is_left_to_python(tmp_path, images):
    body = """
from PIL import JpegImagePlugin
def in_a_thread(function, value):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, value).result()
print(is_stock("Always", lambda image, _: f.to_tensor(darken(image)), num_workers=2))
print(is_stock("Rarely", lambda image, index: f.to_tensor(darken(image) if index > 20 else image), num_workers=2))
print(is_stock("Pixels", lambda image, _: torch.tensor(numpy.array(darken(image)))))
print(is_stock("Threads", lambda image, _: in_a_thread(torch.clone, f.to_tensor(darken(image)))))

files_module = sys.modules["_stoker._agent.libraries.pillow.files"]
def decode(*arguments, decode=files_module._decode):
    with open("decoded", "a") as file:
        file.write(".")
    return decode(*arguments)
files_module._decode = decode
print(is_stock("Sound", lambda image, _: f.to_tensor(image), num_workers=2))
"""
    result, report = run_with_report(PYTHON, script(tmp_path, BEFORE_TORCH + LOADERS + body), images, cwd=tmp_path)
    assert result.stdout.split() == ["True"] * 5 and report["notes"] == []
    *others, sound = report["loaders"]
    assert all(it["mismatches"] and it["native_share"] < 0.5 and it["samples"] == 72 for it in others), others
    assert result.stderr.count("left to Python from then on: a native") == 4
    assert (sound["native_share"], sound["mismatches"], sound["verified"]) == (1, [], 0)
    # Two workers may check at the same moment, and no later epoch does.
    assert 4 <= len((tmp_path / "decoded").read_text()) <= 7


def test_the_views_of_an_image_share_their_stock_calls(tmp_path, images):
    body = """
from PIL import Image
files_module, decoded = sys.modules["_stoker._agent.libraries.pillow.files"], []
files_module._decode = lambda *arguments, decode=files_module._decode: decoded.append(1) or decode(*arguments)
def tiles(_, index):
    image = Image.open(files[index]).convert("RGB").rotate(9)
    return torch.stack([f.to_tensor(image.crop((left, 0, left + 9, 9))) for left in range(30)])
dataset = type("Tiles", (), {"__len__": lambda _: 1, "__getitem__": tiles})()
print(next(iter(torch.utils.data.DataLoader(dataset)))[0].equal(dataset[0]), len(decoded))
"""
    result, report = run_with_report(PYTHON, script(tmp_path, LOADERS + body), images)
    assert result.stdout.split() == ["True", "2"] and report["loaders"][0]["mismatches"] == []


def test_a_difference_under_verify_fails_the_run_and_its_job(tmp_path, images):
    body = 'print(is_stock("Always", lambda image, _: f.to_tensor(darken(image)), num_workers=1))'
    path, report = script(tmp_path, BEFORE_TORCH + LOADERS + body), tmp_path / "report.json"
    command = [STOKER, "run", "--verify", 30, "--report", report, PYTHON, path, images]
    try:
        job = run(STOKER, "submit", "--", *command, cwd=tmp_path).stdout.strip()
        assert run(STOKER, "wait", job, check=False).returncode == 125
        output = run(STOKER, "logs", job).stdout
    finally:
        run(STOKER, "daemon", "stop")
    assert "True\n" in output and "verify FAILED" in output and "error: --verify: a native result differed" in output
    assert json.loads(report.read_text())["loaders"][0]["mismatches"][0]["count"] == 30


def test_a_difference_under_attach_raises(tmp_path, images):
    body = """
import stoker
stoker.attach(verify=3)
for workers in (0, 1):
    try:
        is_stock(f"With{workers}", lambda image, _: f.to_tensor(darken(image)), num_workers=workers)
    except RuntimeError as error:
        print("verify FAILED" in str(error))
"""
    assert run(PYTHON, script(tmp_path, BEFORE_TORCH + LOADERS + body), images).stdout.split() == ["True"] * 2


def test_a_remembered_self_check_depends_on_the_cpu_and_the_binaries(tmp_path):
    body = """
import ctypes, os, shutil, sys, torch
from PIL import Image
from _stoker._agent.verify import installation, self_check

names = [self_check._path("JPEG")]
assert any(line.startswith(("flags", "Features")) for line in installation._CPU)
installation._CPU.append("another")
names.append(self_check._path("JPEG"))
os.environ["JSIMD_FORCENONE"] = "1"
names.append(self_check._path("JPEG"))
loaded = installation._binaries(0)
assert all(any(part in path for path in loaded) for part in ("libjpeg", "_imaging.", "libtorch_cpu", "/libm."))
# Another build of the JPEG library, and then that one replaced.
decoders = [installation.jpeg_decoder()]
ctypes.CDLL(shutil.copy(next(path for path in loaded if "libjpeg" in path), os.path.abspath("libjpeg.so.62")))
for time in (1, 2):
    os.utime("libjpeg.so.62", (time, time))
    installation._describe_file.cache_clear()
    names.append(self_check._path("JPEG"))
    decoders.append(installation.jpeg_decoder())
assert (len(set(names)), len(set(decoders)), self_check._path("JPEG")) == (5, 3, names[-1])
"""
    run(STOKER, "run", PYTHON, script(tmp_path, body), cwd=tmp_path)
