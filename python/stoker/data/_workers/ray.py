"""Runs steps as tasks on an existing Ray cluster. Tasks hold no state, so a lost node loses nothing."""

import contextlib
import dataclasses
import pickle
import uuid
from typing import Any

from ... import _native
from .._plan.steps import Step
from .._plan.tree import Plan
from .generators import Generators
from .runner import Runner

_MOST_TASKS = 256
_SERVERS_KEPT = 4

# In a Ray worker: those of the latest epochs.
_servers: dict[str, _native.Server] = {}


def _answer(version: str, name: str, bundle: list[Any], request: bytes) -> bytes:
    """Runs on Ray. The `bundle` is wrapped in a list, so that Ray sends it only to a worker that lacks it."""
    import ray

    if version != _native.VERSION:
        raise RuntimeError(f"this node has Stoker {_native.VERSION}, and the training process has {version}")
    if name not in _servers:
        for old in list(_servers)[: 1 - _SERVERS_KEPT]:
            del _servers[old]
        description, pickles, names = ray.get(bundle[0])
        steps = [pickle.loads(step) if step else Step("", "read") for step in pickles]
        operators = [step.built for step in steps]
        runner = Runner(steps, board=[0, 0])
        runner.adopt({id: Generators(id, steps[id], own) for id, own in names.items()})
        _servers[name] = _native.Server(description, operators, runner)
    return _servers[name].answer(request)


class Cluster:
    def __init__(self, plan: Plan, address: bool | str) -> None:
        import ray

        if not ray.is_initialized():
            ray.init(address=address if isinstance(address, str) else "auto")
        pickles = [self._pickle(step, is_needed=step.place == "ray") for step in plan.steps]
        self.portable = frozenset(index for index, step in enumerate(pickles) if step)
        self.size = min(_MOST_TASKS, max(1, int(ray.cluster_resources().get("CPU", 1))))
        self._ray: Any = ray
        self._task: Any = ray.remote(num_cpus=1, max_retries=3, scheduling_strategy="SPREAD")(_answer)
        self._plan = plan
        self._arguments: tuple[Any, ...] = ()
        self._running: set[Any] = set()

    def send(self, names: dict[int, dict[str, str]]) -> None:
        """Later tasks run the steps as they are now. `names` are those of each step's generators."""
        steps = enumerate(self._plan.steps)
        pickles = [self._pickle(step, is_needed=True) if id in self.portable else None for id, step in steps]
        bundle = self._ray.put((self._plan.steps_json(), pickles, names))
        self._arguments = _native.VERSION, uuid.uuid4().hex, [bundle]

    @staticmethod
    def _pickle(step: Step, is_needed: bool) -> bytes | None:
        from ray import cloudpickle

        # A data set is not sent unasked: it may be large, and its files may be only on this machine.
        if step.place != "ray" and (step.place or step.role in ("read", "fetch")):
            return None
        try:
            return bytes(cloudpickle.dumps(dataclasses.replace(step, depends_on=())))
        except Exception as error:
            if is_needed:
                raise ValueError(f"the step {step.name} can't be sent to Ray: {error}") from error
            return None

    def call(self, request: bytes) -> bytes:
        task = self._task.remote(*self._arguments, request)
        self._running.add(task)
        try:
            return bytes(self._ray.get(task))
        finally:
            self._running.discard(task)

    def close(self) -> None:
        for task in list(self._running) if self._ray.is_initialized() else ():
            with contextlib.suppress(Exception):  # The cluster may have gone.
                self._ray.cancel(task, force=True)
