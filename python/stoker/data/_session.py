"""What a loader holds in one process: the extension's loader, and the means to start workers."""

import json
from typing import TYPE_CHECKING, Any

from .. import _native
from ._frameworks import wrapper_for
from ._plan import Plan
from ._processes import Processes
from ._ray import Cluster
from ._runner import Runner

if TYPE_CHECKING:
    from ._pipeline import Pipeline


class _Starter:
    def __init__(self, processes: Processes, cluster: Cluster | None) -> None:
        self.start_process = processes.start
        self.call_ray = cluster and cluster.call


class Session:
    def __init__(self, pipeline: "Pipeline", options: dict[str, Any], framework: str, ray: bool | str) -> None:
        plan, wrap = Plan(pipeline), wrapper_for(framework)
        places = {step.place or ("process" if step.is_python and options["workers"] else None) for step in plan.steps}
        if "ray" in places and not ray:
            raise ValueError('a step has where="ray"\nhint: give load() ray=True, or the address of the cluster')
        self._needs_workers = "process" in places
        self._cluster = Cluster(plan, ray) if ray else None
        self._processes = Processes(
            lambda board: _native.Server(plan.steps_json(), plan.operators(), Runner(plan.steps, board=board))
        )
        steps = plan.steps_json(self._cluster.portable) if self._cluster else plan.steps_json()
        self.loader = _native.Loader(
            (plan.tree, steps, json.dumps({**options, "ray_workers": self._cluster.size if self._cluster else 0})),
            plan.operators(),
            [source.build() for source in plan.sources],
            Runner(plan.steps, [source.iterable for source in plan.sources]),
            _Starter(self._processes, self._cluster),
            wrap,
        )

    def prepare_workers(self) -> None:
        """Forks on the script's own thread, where it holds no lock that a worker could need."""
        if self._needs_workers:
            self._processes.prepare()

    def close(self) -> None:
        self.loader.close()
        self._processes.close()
        if self._cluster is not None:
            self._cluster.close()
