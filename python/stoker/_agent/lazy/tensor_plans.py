"""Records a call on a tensor that is not pointwise. An operator *binds* the call's arguments to a plan: the native
steps, and whether the result is a new tensor or a view."""

from collections.abc import Callable, Hashable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._native import Recipe, Step
from .adoption import Form, adopt, form_of_real
from .fetch import Fetch, current
from .frames import Recipes
from .layout import Sizes
from .lookup_table import Function, Holds, LookupTable
from .replay import Replay, modes_are_active
from .storage import RECORDED_KINDS, LazyStorage, LazyView, open_storage

# What binding raises for arguments that are the library's to judge.
_REFUSALS = (TypeError, ValueError, ArithmeticError, LookupError)


class NewTensor(NamedTuple):
    """A step that writes pixels. `trial` makes a call of the same kind on a miniature, to find the result's class and
    strides, and whether it works in place. `key` stands for that call among those of the same function."""

    steps: Sequence[Step]
    trial: Function
    key: Hashable = None
    # With "the same", the steps only move pixels, and come before the table. Otherwise they are given its values.
    holds: Holds = "the same"
    # Steps that come after the table.
    patches: tuple[Step, ...] = ()
    # What is done to the frames before the steps.
    pick: Callable[[Recipes], Recipes | None] | None = None
    # The operator that it counts as, if not the one that bound it.
    operator: str | None = None


class View(NamedTuple):
    """A step that gives a view. `offset` is from the first element of its argument."""

    steps: Sequence[Step]
    shape: Sizes
    strides: Sizes
    offset: int = 0


# It takes the stock function, the tensor's form, and the call's other arguments. None refuses them.
Bind = Callable[..., NewTensor | View | None]


def own_values(form: Form, *, keeps_sign: bool = True) -> Holds | None:
    """What a step that computes on a tensor's values leaves, or None if no such step can be recorded."""
    table = form.table
    if table.dtype == torch.uint8:
        return "bytes"
    if table.dtype != torch.float32 or not table.is_finite:
        return None
    return "positive floats" if keeps_sign and table.is_positive else "floats"


def applied(recipes: Recipes, table: LookupTable, patches: tuple[Step, ...]) -> tuple[Recipes, LookupTable] | None:
    """The same tensor, with its table and its patches as steps of its recipes."""
    if not patches and (table.is_identity or not table.is_lookup):
        return recipes, table
    ending, rest = table.ending(recipes.channels), table.applied(keeps_sign=not patches)
    longer = ending and rest and recipes.extend(patches if table.is_identity else (*ending.planar, *patches))
    return (longer, rest) if longer and rest else None


def as_kind(tensor: Tensor, kind: type, function: Function) -> Any:
    return function(tensor.as_subclass(kind)).as_subclass(Tensor)


def _frozen(value: Any) -> Any:
    """A copy of an argument, which the script might change before a replay."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(_frozen, value))
    if kind is slice:
        return slice(_frozen(value.start), _frozen(value.stop), _frozen(value.step))
    return value.clone() if kind is Tensor else value.copy() if hasattr(value, "__array_interface__") else value


class _Call(NamedTuple):
    stock: Callable[..., Any]
    tensor: Any
    arguments: Sequence[Any]
    keywords: dict[str, Any]

    @property
    def kind(self) -> type:
        return getattr(self.tensor, "_stoker_kind", None) or type(self.tensor)

    def replay(self, earlier: Replay) -> Replay:
        keywords = {name: _frozen(value) for name, value in self.keywords.items()}
        return earlier, _call_as, (self.kind, self.stock, _frozen(self.arguments), keywords)


def _call_as(tensor: Tensor, kind: type, stock: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    return stock(tensor.as_subclass(kind), *arguments, **keywords).as_subclass(Tensor)


def record(
    operator: str, bind: Bind, stock: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> Tensor | None:
    """Records a call whose first argument is a tensor that is recorded or can be adopted; or gives None."""
    fetch = current.fetch
    if fetch is None or not arguments or modes_are_active():
        return None
    call, start = _Call(stock, arguments[0], arguments[1:], keywords), perf_counter()
    with fetch.lock:
        storage = open_storage(call.tensor)
        if storage is None:
            form = form_of_real(call.tensor, fetch)
        else:
            # An operator sees only what is left once the patches are in the recipe.
            table = storage.table.applied(keeps_sign=False) if storage.patches else storage.table
            form = Form(storage.shape(), storage.strides(), table or storage.table, storage.recipe.channels)
        try:
            plan = form and bind(stock, form, *call.arguments, **keywords)
        except _REFUSALS:
            return None
        if form is None or not plan:
            return None
        if isinstance(plan, View):
            result = _record_view(plan, storage, call) if storage is not None and fetch.variant(operator) else None
        else:
            operator = plan.operator or operator
            result = _record_new(plan, form, storage, call, fetch) if fetch.variant(operator) else None
        if (made := open_storage(result)) is not None:
            made.note_step(operator)
            made.origin.count_describing(start)
        return result


def _record_new(plan: NewTensor, form: Form, storage: LazyStorage | None, call: _Call, fetch: Fetch) -> Tensor | None:
    outcome = form.table.after((call.stock, plan.key), call.kind, plan.trial, plan.holds)
    if outcome is None or outcome.kind not in RECORDED_KINDS:
        return None
    if outcome.same_memory and outcome.same_object and not plan.steps:
        return call.tensor  # type: ignore[no-any-return]
    if outcome.same_memory and (storage is None or storage.is_shared):
        return None

    def extended(recipes: Recipes, table: LookupTable, patches: tuple[Step, ...]) -> Recipes | None:
        start = applied(recipes, table, patches) if patches or plan.holds != "the same" else (recipes, table)
        picked = start and (plan.pick(start[0]) if plan.pick else start[0])
        longer = picked and picked.extend(plan.steps)
        return longer if longer and min(longer.size) > 1 and outcome.table.can_be_written(longer.channels) else None

    if storage is None:
        # Nothing is copied for a step that would be refused.
        if plan.pick is None and extended(Recipe.outline(form.size, form.channels), form.table, ()) is not None:
            storage = adopt(call.tensor, form, fetch)
        if storage is None:
            return None
    if (recipes := extended(storage.recipe, storage.table, storage.patches)) is None:
        return None
    replay = call.replay(storage.replay)
    if not outcome.same_memory:
        return LazyStorage(recipes, outcome.table, plan.patches, replay, storage.origin, fetch).tensor(outcome.kind)
    storage.change(recipes, outcome.table, plan.patches, replay)
    return call.tensor if outcome.same_object else storage.tensor(outcome.kind)


def _record_view(plan: View, storage: LazyStorage, call: _Call) -> Tensor | None:
    # A view is an inference tensor only if its base is.
    if storage.inference != torch.is_inference_mode_enabled():
        return None
    start: tuple[Recipes, LookupTable] | None = storage.recipe, storage.table
    patches = () if plan.steps else storage.patches
    if plan.steps and storage.patches:
        start = applied(storage.recipe, storage.table, storage.patches)
    if start is None:
        return None
    recipes, table = start[0].extend(plan.steps), start[1].viewed(plan.shape, plan.strides)
    kind = Tensor if call.kind is Tensor else storage.table.remembered("view", call.kind, lambda it: type(it[...]))
    if recipes is None or table is None or table.ending(recipes.channels) is None or kind not in RECORDED_KINDS:
        return None
    replay = call.replay(storage.replay)
    return LazyView(storage, recipes, table, patches, replay, plan.strides, plan.offset).tensor(kind)
