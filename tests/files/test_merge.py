import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from trafficlib.files.merge import merge

value = st.none() | st.integers(0, 2)
row = st.tuples(st.sampled_from("ab"), st.integers(0, 2), value, value)
SCHEMA = pa.schema(
    {"name": pa.string()}
    | dict.fromkeys(["at", "x", "y"], pa.int64())
    | {"source": pa.int32(), "line": pa.int64()}
)


@given(st.lists(st.lists(row, max_size=8), max_size=4), st.randoms())
def test_merging_equals_applying_the_rows_one_by_one(files, chance):
    expected, aside, corrections, records = {}, set(), 0, []
    for source, rows in enumerate(files):
        seen = set()
        for line, (name, at, *values) in enumerate(rows):
            records.append(dict(zip(SCHEMA.names, [name, at, *values, source, line], strict=True)))
            old = expected.get((name, at))
            before = old or [None, None]
            new = [b if v is None else v for v, b in zip(values, before, strict=True)]
            if (name, at) in seen or new == old:
                aside.add((source, line))
            else:
                corrections += any(b not in (None, n) for b, n in zip(before, new, strict=True))
                expected[name, at] = new
            seen.add((name, at))
    chance.shuffle(records)

    merged = merge(pa.Table.from_pylist(records, SCHEMA), ["name", "at"])

    got = [((r["name"], r["at"]), [r["x"], r["y"]]) for r in merged.rows.to_pylist()]
    assert got == sorted(expected.items())
    assert {(r["source"], r["line"]) for r in merged.aside.to_pylist()} == aside
    assert len(merged.corrections) == corrections
