"""What counts as a replay that differs, and what a stand-in keeps of its input. All of it is on the CPU."""

import itertools

import torch
from stoker.graphs import _compare as compare
from stoker.graphs._memory import form, stand_in


def differs(replayed, *plain):
    def summaries(results):
        return {str(at): compare.summarize(it) for at, it in enumerate(results)}

    calls = itertools.cycle(plain)
    return compare.difference(summaries(replayed), lambda: summaries(next(calls)))


def test_a_stand_in_is_read_as_its_input_is():
    x = torch.randn(4, 6, dtype=torch.complex64)
    for view in (x, x.conj(), x.mH, x.conj().imag, torch._neg_view(x.conj()), x[1:, ::2], x[0].expand(3, 6)):
        assert form(stand_in(view, 16)) == form(view)


def test_where_calls_repeat_any_bit_counts_and_nothing_between_the_elements(monkeypatch):
    monkeypatch.setattr(compare, "_PIECE_BYTES", 64)
    monkeypatch.setattr(compare, "_SAMPLE", 4)
    views = (lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[2].expand(3, 6), lambda x: x[2, 4], lambda x: x[:0])
    for view, dtype in itertools.product(views, (torch.bfloat16, torch.complex64, torch.int64, torch.uint8)):
        x = torch.arange(42).view(7, 6).to(dtype)
        for index in range(42):
            other = x.clone()
            other.view(-1)[index] = 99
            assert (differs([view(other)], [view(x)]) is None) == view(other).equal(view(x))
    x = torch.tensor([1 + 2j, float("nan")])
    assert differs([x.clone(), 3, None], [x, 3, None]) is None
    assert differs([x, x.conj()], [x, x]) == differs([x, 3], [x, 4]) == differs([x], [x, x]) == "1"


def test_where_calls_differ_a_replay_may_as_much():
    generator = torch.Generator().manual_seed(0)
    terms, steady = torch.randn(500, 64, generator=generator), torch.tensor([1.0, float("inf")])

    def call():
        return [sum(terms[torch.randperm(500, generator=generator)]), steady, torch.arange(3)]

    plain = [call() for _ in range(3)]
    assert [differs(call(), *plain) for _ in range(20)] == [None] * 20
    total, _, whole = call()
    assert differs([total, steady.nextafter(steady * 2), whole], *plain) is None
    assert differs([total - terms[0], steady, whole], *plain) == differs([total / 0, steady, whole], *plain) == "0"
    assert differs([total, steady * 1.001, whole], *plain) == differs([total, -steady, whole], *plain) == "1"
    assert differs([total, steady, whole + 1], *plain) == "2"
