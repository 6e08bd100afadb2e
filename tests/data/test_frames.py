import datetime as dt
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from occamjax.data.frames import frame_columns, series_column, series_values

BIG = 2**53 + 1
NOON = dt.datetime(2024, 7, 1, 12, 0, 0, 5)
TOKYO = NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
DAY = dt.date(2024, 2, 29)

# cells, Arrow type, pandas type, kind, values read
CASES = {
    "bool": ([True, None, False], pa.bool_(), "boolean", "boolean", None),
    "small": ([3, None, -1], pa.int8(), "Int8", "numeric", None),
    "big": ([BIG, None, -BIG], pa.int64(), "Int64", "numeric", None),
    "unsigned": ([2**64 - 1, None, 1], pa.uint64(), "UInt64", "numeric", None),
    "real": ([0.5, None, float("nan")], pa.float32(), "Float32", "numeric", [0.5, None, None]),
    "decimal": ([Decimal("1.10"), None], pa.decimal128(5, 2), object, "numeric", [1.1, None]),
    "big decimal": ([Decimal(BIG), None], pa.decimal128(18, 0), object, "numeric", [BIG, None]),
    "text": (["b", None, "", "b"], pa.string(), "string", "categorical", None),
    "object text": (["b", None, "a"], pa.large_string(), object, "categorical", None),
    "category": (["b", None, "a"], pa.dictionary(pa.int32(), pa.string()), "category", "categorical", None),
    "day": ([DAY, None], pa.date32(), object, "date", [np.datetime64(DAY), None]),
    "time": ([NOON, None], pa.timestamp("ns"), "datetime64[ns]", "date", [np.datetime64(NOON), None]),
    "zoned": (
        [TOKYO, None],
        pa.timestamp("us", "Asia/Tokyo"),
        "datetime64[us, Asia/Tokyo]",
        "date",
        [np.datetime64("2024-07-01T03:00:00.000005"), None],
    ),
    "span": ([dt.timedelta(minutes=1), None], pa.duration("us"), "m8[us]", "numeric", [60, None]),
    "null": ([None, None], pa.null(), object, "numeric", None),
}


def cells(column):
    return [column.value(row) for row in range(len(column))]


def parts(column):
    return (column.name, column.kind, column.values.dtype, column.values.tolist(), column.levels)


@pytest.mark.parametrize("case", CASES)
def test_every_library_gives_the_same_column(case):
    given, arrow_type, pandas_type, kind, expected = CASES[case]
    table = pa.table({"x": pa.array(given, arrow_type)})
    frames = [
        table,
        table.to_batches()[0],
        pl.from_arrow(table),
        pl.from_arrow(table).lazy(),
        pd.DataFrame({"x": pd.Series(given, dtype=pandas_type)}).set_axis([7] * len(given)),
        table.to_pandas(types_mapper=pd.ArrowDtype),
    ]
    for frame in frames:
        (column,) = frame_columns(frame)
        assert (column.kind, cells(column)) == (kind, expected or given)
        assert parts(column) == parts(frame_columns(table)[0])


def test_categories_keep_their_own_values():
    coded = pd.Series(pd.Categorical([BIG, None, 2], categories=[BIG, 5, 2]), name="c")
    for series in (coded, pa.array([BIG, None, 2]).dictionary_encode()):
        column = series_column(series)
        assert (column.kind, column.levels, cells(column)) == ("categorical", (2, BIG), [BIG, None, 2])
    assert series_column(pl.Series(["z", "a"], dtype=pl.Enum(["z", "m", "a"]))).levels == ("a", "z")
    assert cells(series_column(pd.cut(pd.Series([1, 7]), [0, 5, 10]))) == ["(0, 5]", "(5, 10]"]


def test_names_become_text_and_must_differ():
    assert [column.name for column in frame_columns(pd.DataFrame(np.eye(2)))] == ["0", "1"]
    for frame in (
        pd.DataFrame(np.eye(2), columns=["1", "1"]),
        pd.DataFrame(np.eye(2), columns=[1, "1"]),
        pa.table([[1], [2]], names=["1", "1"]),
    ):
        with pytest.raises(ValueError, match="2 columns named '1'"):
            frame_columns(frame)


def test_cells_that_make_no_column_are_refused():
    with pytest.raises(ValueError, match="column 'x' mixes"):
        frame_columns(pd.DataFrame({"x": ["a"] * 200 + [1]}))
    with pytest.raises(TypeError, match="column 'x' holds"):
        frame_columns(pl.DataFrame({"x": [[1], [2]]}))
    with pytest.raises(TypeError, match="column 'x' holds"):
        frame_columns(pd.DataFrame({"x": ["a", [2]]}))


@pytest.mark.parametrize(
    "labels", [[1, BIG], [True, False], ["a", "b"], [0.5, 1.0], [BIG, None], [True, None], ["a", None]]
)
def test_labels_keep_their_type(labels):
    for series in (
        pd.Series(pd.array(labels)),
        pd.Series(labels, dtype=object).astype("category"),
        pl.Series(labels),
        pl.DataFrame({"y": labels}),
        pa.chunked_array([labels]),
    ):
        values = series_values(series)
        assert [(type(v), v) for v in values.tolist()] == [(type(v), v) for v in labels]
        assert (values.dtype == object) == (None in labels or "a" in labels)


def test_a_nan_label_is_missing():
    for series in (pl.Series([1.0, np.nan]), pd.Series([1.0, np.nan])):
        assert series_values(series).tolist() == [1.0, None]


def test_other_things_are_not_frames():
    assert frame_columns(pd.Series([1])) is None
    assert series_values(pd.DataFrame(np.eye(2))) is None
    assert series_column([1, 2]) is None


def test_arrays_import_nothing_and_pandas_needs_no_pyarrow():
    script = """
import sys, numpy
sys.modules["pyarrow"] = None
from occamjax.data.frames import frame_columns
assert frame_columns(numpy.eye(2)) is None and not {"narwhals", "pandas"} & set(sys.modules)
import pandas as pd
times = pd.to_datetime(["2020-01-01", None], utc=True)
frame = pd.DataFrame({"a": ["x", None], "b": pd.array([1, None]), "c": pd.Categorical([1, 2]), "d": times})
print(*(column.kind for column in frame_columns(frame)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["categorical", "numeric", "categorical", "date"], done.stderr


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (TOKYO, TOKYO.astimezone(ZoneInfo("Europe/Paris")), TOKYO + dt.timedelta(microseconds=1)),
        (DAY, pd.Timestamp(DAY), dt.date(2024, 3, 1)),
        (Decimal("2.5"), Decimal("2.50"), Decimal("25")),
        (Decimal("1E+2"), 100, Decimal("1.00")),
        (Decimal("-0.0"), Decimal("0"), Decimal("10")),
        (dt.timedelta(days=1), pd.Timedelta(hours=24), dt.timedelta(days=2)),
    ],
)
def test_equal_categories_are_one_level_however_they_are_written(one, same, other):
    def column(*cells):
        return series_column(pd.Series(pd.Categorical(cells, pd.Index(cells, dtype=object))))

    fitted = column(one, other)
    assert fitted.equals(column(same).value(0)).tolist() == [True, False]
