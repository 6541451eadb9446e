"""`zip` refuses inputs that do not line up."""

import gzip
import warnings

import pytest
from stoker import data
from streams import check_resumes, failure, read


@pytest.fixture
def lines(tmp_path):
    def source(text, kind=data.lines, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return kind(path, **options)

    return source


def test_unequal_lengths(lines):
    with pytest.raises(ValueError, match=r"(?s)input 1 has 3 samples, and input 2 has 4.*strict=False"):
        data.zip(data.sequence(range(3)), data.sequence(range(4))).shuffle().load()
    short, long = lines("a\nb\n"), lines("a\nb\nc\n")
    for inputs in ((short, long), (long, short), (short, short, data.sequence(range(3))), (data.iterable([1]), long)):
        error = failure(data.zip(*inputs).batch(2), on_error="skip")
        assert "goes on after input" in str(error) and "strict=False" in str(error)
    assert failure(data.zip(short, long)).record == 3


def test_inputs_that_are_not_paired_by_place(lines):
    short, long = lines("a\nb\n"), data.sequence(range(3))
    for other in (short, data.sequence(range(2))):
        with pytest.warns(RuntimeWarning, match="leaves some out"):
            assert len(read(data.zip(other, long.shuffle()))) == 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read(data.zip(long, short.repeat())) == [[0, "a"], [1, "b"], [2, "a"]]
        assert len(read(data.zip(short, long.shuffle(), strict=False))) == 2


def test_rows_that_only_one_input_leaves_out(lines):
    one, other = "a\n\nc\nd\n", "A\nB\n\nD\n"
    error = failure(data.zip(lines(one), lines(other)).shuffle(), on_error="skip")
    assert error.record == 3 and "line 2, but" in str(error) and "keep_blank=True" in str(error)
    kept = [lines(text, keep_blank=True) for text in (one, other)]
    assert read(data.zip(*kept).filter(all)) == [["a", "A"], ["d", "D"]]
    for inputs in (
        [it.filter(bool) for it in kept],
        [lines(one).batch(3), lines(other).batch(3)],
        [lines("x,y\n1,2\n,\n3,4\n5,6\n", data.csv), lines(other)],
    ):
        assert "left out different rows" in str(failure(data.zip(*inputs)))


def test_rows_that_all_inputs_leave_out(lines):
    table = lines('x,y\n"1\n1",2\n\n3,4\n5,6\n\n\n', data.csv).map(lambda row: row["y"])
    pipeline = data.zip(table, lines("a\n\nb\nc"), data.sequence(range(3)))
    assert read(pipeline) == [["2", "a", 0], ["4", "b", 1], ["6", "c", 2]]
    check_resumes(pipeline)


def test_skipped_records_keep_their_pairs_or_are_refused(lines):
    bad, good = lines("0\n{\n2\n3\n", data.jsonl), data.sequence(range(4))
    assert read(data.zip(bad, good), on_error="skip") == [[0, 0], [2, 2], [3, 3]]
    assert "put batch() after zip()" in str(failure(data.zip(bad.batch(2), good.batch(2)), on_error="skip"))
    text = "".join(f"{n * n}\n" for n in range(200_000))
    cut = lines(gzip.compress(text.encode(), 1)[:-9999])
    assert "skipped bad records" in str(failure(data.zip(cut, lines(text)).batch(9999), on_error="skip"))


def test_inputs_that_are_shuffled_apart(lines):
    text, numbers = lines("a\nb\nc\n"), data.sequence(range(3))
    for inputs in ([text.shuffle()] * 2, [numbers.shuffle().repeat()] * 2, [numbers, numbers.shuffle()]):
        with pytest.raises(ValueError, match=r"(?s)shuffled apart.*shuffle\(\) after zip\(\).*strict=False"):
            data.zip(*inputs).load()
        assert len(read(data.zip(*inputs, strict=False).take(3))) == 3
    assert "shuffled apart" in str(failure(data.zip(text, text.shuffle())))
    assert len(read(data.zip(text.shuffle(), numbers.shuffle().repeat()))) == 3
