"""Host lists, array indexes, times and amounts of memory."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import hostlist, indexes
from batchyard.model.job import JobRef
from batchyard.model.units import parse_minutes, parse_quantity

quick = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a[08-10],b[1-2]c[3,5],d", "a08 a09 a10 b1c3 b1c5 b2c3 b2c5 d"),
        ("n2,n1, n2", "n2 n1 n2"),
        ("n[9-11]-ib", "n9-ib n10-ib n11-ib"),
        ("", ""),
    ],
)
def test_a_host_list_expands_in_order(text, names):
    assert hostlist.expand(text) == names.split()


@pytest.mark.parametrize(
    "text", ["n[1-9999999999]", "a[1-999]b[1-999]", "n[2-1]", "n[1", "n]", "n[[1]]", "n[a]", "n[]", "x" * 300]
)
def test_a_bad_or_huge_host_list_is_refused(text):
    with pytest.raises(ValueError, match="host"):
        hostlist.expand(text)


def test_neighbours_fold_with_one_bracket_a_name():
    assert (
        hostlist.compress(["n1", "n2", "n3", "n5", "m01", "m02", "r1n1", "r1n2", "r2n1", "x"])
        == "n[1-3,5],m[01-02],r1n[1-2],r2n1,x"
    )
    assert hostlist.repeat_counts([2, 2, 2, 1]) == "2(x3),1"


@quick
@given(st.lists(st.from_regex(r"[ab]0?[0-9]{0,2}", fullmatch=True)))
def test_folding_loses_nothing(names):
    assert hostlist.expand(hostlist.compress(names)) == names


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("1-7:2,10", "1,3,5,7,10"),
        ("0-9:3", "0,3,6,9"),
        ("1-16:3", "1-16:3"),
        ("5,1-3,4,2", "1-5"),
        ("1-4:2", "1,3"),
    ],
)
def test_indexes_are_shown_as_slurm_shows_them(text, shown):
    assert indexes.render(indexes.parse(text)) == shown


@pytest.mark.parametrize("text", ["", "3-1", "1-5:0", "a", "-1", "0-4000000000"])
def test_bad_indexes_are_refused(text):
    with pytest.raises(ValueError, match="array"):
        indexes.parse(text)


@quick
@given(st.integers(0, 9), st.integers(1, 4), st.sets(st.integers(0, 60)), st.sets(st.integers(0, 60)))
def test_runs_behave_as_sets(first, stride, more, picked):
    for runs in indexes.parse(f"{first}-40:{stride},50"), indexes.collect(more):
        whole, part = set(indexes.members(runs)), indexes.common(runs, picked)
        rest = indexes.without(runs, part)
        assert (set(indexes.members(part)), set(indexes.members(rest))) == (whole & picked, whole - picked)
        assert indexes.is_ordered(rest)
        assert indexes.count(rest) == len(whole - picked)


@pytest.mark.parametrize("text", ["12", "12_3", "12_[1-5,9]"])
def test_a_job_reference_reads_back(text):
    assert str(JobRef.parse(text)) == text


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("5", 5), ("5:30", 6), ("1:02:03", 63), ("2-3", 3060), ("2-3:04", 3064), ("0", 0), ("infinite", 0)],
)
def test_times_round_up_to_minutes(text, minutes):
    assert parse_minutes(text) == minutes


@pytest.mark.parametrize(
    ("text", "mebibytes"), [("16Gi", 16384), ("1.5Gi", 1536), ("1G", 953), ("2 GiB", 2048)]
)
def test_quantities(text, mebibytes):
    assert parse_quantity(text) == mebibytes
