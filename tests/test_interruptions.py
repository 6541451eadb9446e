"""An exception that interrupts the agent, as Ctrl-C or a time limit does, and that the script then catches."""

from support import PYTHON, run_with_report, script

# Python raises such an exception as a function starts or as a call into C returns. This tries each of those points in
# the agent, in turn.
EVERYWHERE = """
import itertools, sys, torch
from pathlib import Path
from PIL import Image
from torchvision import transforms as t
from _stoker._agent.lazy import fetch, guards
from _stoker._agent.libraries import probing

class TimeLimit(Exception):
    pass

steps, path, kept = t.Compose([t.Resize((8, 8)), t.ToTensor()]), min(Path(sys.argv[1]).glob("*/*.jpg")), []

class Samples:
    __len__ = lambda self: 2
    def __getitem__(self, index):
        kept.append(steps(Image.open(path).convert("RGB")))
        if index:
            with torch.inference_mode():
                kept[-1].sum()
        return kept[-1]

expected, loader = Samples()[0], torch.utils.data.DataLoader(Samples(), 2)
guarded = lambda: [vars(owner).get(name) for owner, name, _ in guards._GUARDS]
stock, agent = guarded(), str(Path(fetch.__file__).parents[2])

def interrupt_everywhere(work, error, stride=1):
    for point in itertools.count(0, stride):
        points, raised = itertools.count(), []
        def interrupt(frame, event, _):
            is_point = event in ("call", "c_return") and frame.f_code.co_filename.startswith(agent)
            # An exception in a generator that is being discarded, or in a finalizer, is lost in any Python code.
            if is_point and frame.f_code.co_name not in ("<genexpr>", "outwards") and next(points) == point:
                raised.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
                raise error
        kept.clear()
        try:
            sys.setprofile(interrupt)
            work()
            sys.setprofile(None)
            assert not raised, f"swallowed at {raised}"
            return point
        except error:
            pass
        assert guarded() == stock and fetch.current.fetch is None and not torch.is_inference_mode_enabled(), raised
        assert all(type(it) is torch.Tensor and not vars(it) and it.equal(expected) for it in kept), raised

for _ in range(3):
    list(loader)
print(interrupt_everywhere(lambda: next(iter(loader)), KeyboardInterrupt))
print(interrupt_everywhere(lambda: next(iter(loader)), TimeLimit))
print(interrupt_everywhere(lambda: probing.passes("to tensor", "same"), KeyboardInterrupt, 3))
assert next(iter(loader)).equal(torch.stack([expected] * 2)) and guarded() == stock
"""


def test_nothing_is_left_behind_wherever_it_comes(tmp_path, images):
    result, report = run_with_report(PYTHON, script(tmp_path, EVERYWHERE), images)
    assert min(map(int, result.stdout.split())) > 100 and report["notes"] == []
