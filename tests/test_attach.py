"""`stoker.attach()`, in a real Jupyter kernel and in plain Python."""

import os
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager
from support import PYTHON, STOKER, run, script, wait_for

LOADER = """
import hashlib, torch
from torchvision import datasets, transforms

def digest(folder, **options):
    torch.manual_seed(0)
    steps = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
    loader = torch.utils.data.DataLoader(datasets.ImageFolder(folder, steps), 5, shuffle=True, **options)
    return hashlib.sha1(b"".join(images.numpy().tobytes() for images, _ in loader)).hexdigest()
"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel()
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)

    def cell(code):
        shown = []
        reply = client.execute_interactive(code, timeout=600, output_hook=lambda it: shown.append(it["content"]))
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(it["text"] for it in shown if it.get("name") == "stdout").strip()

    yield manager, cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_that_has_already_imported_torch(kernel, images):
    manager, cell = kernel
    cell(LOADER)
    epochs = f"print(digest({str(images)!r}), digest({str(images)!r}, num_workers=2))"
    stock = cell(epochs)
    assert "has not attached" in cell("import os, stoker; print(stoker.report())")
    folder = Path(cell("stoker.attach(verify=4); stoker.attach(); print(os.environ['STOKER_RUN'])"))
    manager.interrupt_kernel()
    assert cell(epochs) == stock
    report = cell("print(stoker.report())")
    assert "30 samples, 100% native" in report and "verified 4 images" in report, report
    # A kernel that is killed leaves nothing.
    os.kill(manager.provisioner.pid, 9)
    wait_for(lambda: not folder.exists())


def test_spawned_workers_are_attached_too(tmp_path, images):
    main = "if __name__ == '__main__':\n    import stoker, sys\n    stoker.attach(cache=0)\n"
    main += "    digest(sys.argv[1], num_workers=1, multiprocessing_context='spawn')\n    print(stoker.report())\n"
    assert "15 samples, 100% native" in run(PYTHON, script(tmp_path, LOADER + main), images).stdout


def test_its_arguments_apply_within_a_run(tmp_path, images, home):
    main = "import stoker, sys\nstoker.attach(cache=0, verify=6)\n"
    main += "digest(sys.argv[1], num_workers=1), digest(sys.argv[1], num_workers=1)\n"
    assert "verified 6 images" in run(STOKER, "run", PYTHON, script(tmp_path, LOADER + main), images).stderr
    assert not (home / "cache/pixels-2").exists()


def test_a_bad_argument_and_the_cases_where_it_does_nothing():
    refused = run(PYTHON, "-c", "import stoker; stoker.attach(cache='lots')", check=False).stderr
    assert "ValueError: could not attach" in refused and "lots" in refused
    again = run(PYTHON, "-c", "import stoker; stoker.attach(); stoker.attach(verify=5)").stderr
    assert "keeps the arguments of its first call" in again and "'lots' for cache:" in refused
    line = "import stoker; stoker.attach(); print(stoker.report())"
    assert "has not attached" in run(PYTHON, "-c", line, env={"STOKER_DISABLE": 1}).stdout
    assert "saw no PyTorch DataLoader" in run(STOKER, "run", PYTHON, "-c", line).stdout
