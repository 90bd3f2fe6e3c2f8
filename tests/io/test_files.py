import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.io.reading import totals

CLEAN = 'température,site,y\n1.5,Genève,10\n-2.25,"Köln, Süd",\n1200.5,Genève,30\n0.125,Besançon,40\n'
EXPECTED = {
    "température": [1.5, -2.25, 1200.5, 0.125],
    "site": ["Genève", "Köln, Süd", "Genève", "Besançon"],
    "y": [10, np.nan, 30, 40],
}
EUROPEAN = "température;site;y\n1,5;Genève;10\n-2,25;Köln, Süd;NA\n1.200,5;Genève;30\n0,125;Besançon;40\n"
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "semicolons": EUROPEAN.encode("cp1252"),
    "title rows": f"Mesures de 2024\nExported;today\n\n{EUROPEAN}".encode(),
    "padded title": f"Mesures;;\n;;\n{EUROPEAN};;\n;;\n".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n").encode(),
    "question mark": CLEAN.replace(",\n", ",?\n").encode(),
    "spaces": CLEAN.replace(",G", " , G").replace(",site,", ", site ,").encode(),
    "spaces before quotes": CLEAN.replace(',"K', ', "K').encode(),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "one trailing delimiter": CLEAN.replace("30\n", "30,\n").encode(),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "index column": pd.DataFrame(EXPECTED).to_csv().encode(),
    "trailing delimiters": CLEAN.replace("\n", ",\n").encode(),
}


def check(path, **options):
    found = br.read(path, **options).reset_index(drop=True).rename_axis(None)
    pd.testing.assert_frame_equal(found, pd.DataFrame(EXPECTED), check_dtype=False)


@pytest.mark.parametrize("kind", SAVED)
def test_text_files_as_people_save_them(kind, tmp_path):
    (tmp_path / "data.csv").write_bytes(SAVED[kind])
    check(tmp_path / "data.csv")


@pytest.mark.parametrize("label", ["Daë Védü-Leçvévé", "Gova 🎨 ✅"])
def test_odd_text_in_utf_8_is_not_taken_for_another_code_page(label, tmp_path):
    (tmp_path / "data.csv").write_text(f"größe,site\n1,{label}\n2,Köln\n3,{label}\n", encoding="utf-8")
    assert br.read(tmp_path / "data.csv")["site"][2] == label


def test_a_cyrillic_code_page(tmp_path):
    (tmp_path / "data.csv").write_bytes("температура;город\n1,5;Москва\n2,5;Казань\n".encode("cp1251"))
    assert br.read(tmp_path / "data.csv")["город"].tolist() == ["Москва", "Казань"]


def test_workbooks_and_parquet(tmp_path):
    book, frame = openpyxl.Workbook(), pd.DataFrame(EXPECTED)
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in (
        ["Measurements"],
        [],
        list(frame),
        *frame.astype(object).where(frame.notna(), None).to_numpy(),
    ):
        sheet.append([None, *row])
    book.save(tmp_path / "data.xlsx")
    check(tmp_path / "data.xlsx")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(ValueError, match="all hold data"):
        br.read(tmp_path / "data.xlsx")
    check(tmp_path / "data.xlsx", sheet="data")
    frame.to_parquet(tmp_path / "data[1].parquet")
    check(tmp_path / "data[1].parquet")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x;y\n1.234;5\n2.500;6\n", "'1.234' at row 2, column 'x' could have decimals or thousands"),
        (b'x,y\n"1,234",5\n"2,500",6\n', "'1,234' at row 2, column 'x' could have decimals or thousands"),
        (
            b"x;y\n1,5;5\n2,5;6\n\n3.5;7\n",
            "'3.5' at row 5, column 'x' does not use the column's decimal mark",
        ),
        (b"x,y\n1,5\n2,6\n3 kg,7\n", "'3 kg' at row 4, column 'x' is not a number"),
        (b"x,y,z\n1,5,1\n2,6\n3,7,1\n4,8,1\n", "row 3 has 2 cells"),
        (b"x,y\n1,5\n2,6,5\n3,7\n4,8\n", "row 3 has 3 cells"),
        (b"x,x\n1,5\n2,6\n", "two columns named 'x'"),
        (b"1.5,2\n3,4\n", "row 1 should name the columns"),
        (b"part,y\na,1\nb,2\nc,2\nd,1\nTotal,6\n", "row 6 is a row of totals"),
        (b"a,1.5,2\nb,3.5,4\na,2.5,7\n", "row 1 should name the columns"),
        (b"x,y\n1,5\n2,6,redo\n3,7\n4,8\n", "row 3 has 3 cells.*unnamed"),
        (b"x,y,\n1,5,fine\n2,6,redo\n3,7,fine\n", "column 3 has a value in row 2, but no name in row 1"),
        (b"x,y\n1,5\n2," + b"a" * 200_000 + b"\n3,7\n", "row 3 .* limit of 131,072"),
        (b"x,y\n" + b"1,a\n" * 300 + b"2," + b"a" * 200_000 + b"\n", "row 302, .* limit of 131,072"),
        (b"x,y\n1,a\0b\n2,c\n3,d\n", "not text"),
        (b"", "needs a row of column names"),
        (b"PK\x03\x04 cut short", "not a whole xlsx"),
        (b"PAR1 cut short", "not a whole Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_doubtful_names_the_file_row_and_column(content, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        br.read(tmp_path / "data.csv")


def test_the_decimal_mark_can_be_given_or_shown_by_another_column(tmp_path):
    (path := tmp_path / "data.csv").write_text("x;y\n1.234;5\n")
    assert [br.read(path, decimal=mark)["x"].item() for mark in ".,"] == [1.234, 1234]
    path.write_text("x;y\n1.234;5,5\n")
    assert br.read(path)["x"].item() == 1234


def test_one_column_of_decimal_commas(tmp_path):
    (path := tmp_path / "data.csv").write_text("flow rate\n1,5\n2\n-0,25\n")
    assert br.read(path)["flow rate"].tolist() == [1.5, 2, -0.25]
    path.write_text("flow rate\n1.500\nNA\n3\n")
    np.testing.assert_array_equal(br.read(path)["flow rate"], [1.5, np.nan, 3])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return br.read(tmp_path / name, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def read(rows, *merged):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "data.xlsx")
        return br.read(tmp_path / "data.xlsx")

    return read


NUMBERS = "".join(f"{row},{row % 7}.5\n" for row in range(200))


@pytest.mark.parametrize("name", ["temp °C", "Höhe", "µm", "Größe m²", "año", "€", "±x", "Å", "débit"])
def test_a_short_western_header_over_numbers(name, read):
    assert list(read(f"{name},y\n{NUMBERS}".encode("cp1252"))) == [name, "y"]


def test_encodings_that_are_given_or_show_late(read):
    assert list(read(f"Höhe,y\n{NUMBERS}".encode("utf-8-sig"), encoding="utf-8-sig")) == ["Höhe", "y"]
    assert list(read(f"wysokość,y\n{NUMBERS}".encode("cp1250"), encoding="cp1250")) == ["wysokość", "y"]
    assert read(("x,y\n" + "Ulm,1\n" * 50_000 + "Köln,2\n").encode("cp1252"))["x"].iloc[-1] == "Köln"


@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("quoted", [[10], [10, 50], [10, 11], [198], [250]])
def test_a_stray_quote_loses_no_row(column, quoted, read):
    def table(stray):
        rows = [["a", "b", "c", "y"], *(["p", "q", "r", str(row % 9)] for row in range(300))]
        for row in quoted:
            rows[row][column] = stray
        return "\n".join(map(",".join, rows)) + "\n"

    assert len(read(table('5" pipe'))) == 300
    with pytest.raises(ValueError, match=f"row {quoted[0] + 1}.* quote that is not closed"):
        read(table('"open'))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_row_of_gaps_is_data_and_an_empty_one_is_kept_on_request(end, read):
    assert read(end.join(["x,y", "1,2", "", ",", "NA,NA", "3,4", "", ""])).index.tolist() == [2, 5, 6]
    content = end.join(["x,y", "1,2", "", ",", "3,4", ",", ""])
    assert [read(content, keep_empty=keep).index.tolist() for keep in (False, True)] == [[2, 5], [2, 4, 5]]


def test_a_cell_may_have_several_lines(read):
    assert read('x,note,y\n1,"two\nlines, and a comma",5\n2,b,6\n3,c,8\n')["y"].tolist() == [5, 6, 8]


def test_merged_cells_hold_their_value_in_every_row(workbook):
    rows = [["Trial 4"], ["dose", "site", "y"], [5, "a", 1], [None, None, 2], [9, "b", 4], [None, None, 8]]
    table = workbook(rows, "A1:C1", "A3:A4", "A5:A6", "B3:B4", "B5:B6")
    assert table.to_dict("list") == {"dose": [5, 5, 9, 9], "site": list("aabb"), "y": [1, 2, 4, 8]}


def test_a_header_of_two_merged_rows(workbook):
    rows = [["id", "size", None, "y"], [None, "width", "height", None], [1, 2, 3, 4], [2, 7, 1, 9]]
    assert list(workbook(rows, "A1:A2", "B1:C1", "D1:D2")) == ["id", "width", "height", "y"]


def test_a_formula_without_a_stored_value_is_named(workbook):
    with pytest.raises(ValueError, match="formula in B3 has no stored value"):
        workbook([["x", "y"], [1, 2], [2, "=A3*2"], [3, 6]])


@pytest.mark.parametrize(
    "content",
    ["# a b y\n1 2 3\n4 5 9\n", "# made on Monday\n# a b y\n 1   2  3\n 4   5  9 \n", "a b y\n1 2 3\n4 5 9"],
)
def test_columns_that_spaces_part(content, read):
    assert read(content).to_dict("list") == {"a": [1, 4], "b": [2, 5], "y": [3, 9]}


@pytest.mark.parametrize("cells", [["New York", "San Jose", "Ulm"], ["30 Jan 2024", "31 Jan 2024"]])
def test_one_column_with_spaces_in_its_cells(cells, read):
    assert read("\n".join(["x", *cells]))["x"].tolist() == cells


def test_years_can_name_columns(read):
    assert read("1,2,3,5,8,9,12,20\n4,1,0,2,2,7,1,1\n3,3,1,0,2,5,8,1\n").shape == (2, 8)
    assert list(read("site,2001,2002,2003\na,1,5,2\nb,4,4,9\n")) == ["site", "2001", "2002", "2003"]


@pytest.mark.parametrize("units", ["-,-", "kg,mm", "[kg],-", ",mm"])
def test_units_are_passed_over_aloud(units, read):
    with pytest.warns(br.DataWarning, match="Row 2 was passed over as units"):
        assert read(f"x,y\n{units}\n{NUMBERS}").shape == (200, 2)


def test_a_loggers_file(read):
    head = '"TOA5","Station 4","CR1000","7712","Std.32","Hourly"\n"TIMESTAMP","RECORD","AirT","RH"\n'
    head += '"TS","RN","Deg C","%"\n"","","Avg","Smp"\n'
    with pytest.warns(br.DataWarning, match="passed over as units"):
        table = read(head + "".join(f'"2024-01-31 0{at}:00:00",{at},{at}.5,"NAN"\n' for at in range(9)))
    assert list(table) == ["TIMESTAMP", "RECORD", "AirT", "RH"] and table["AirT"].sum() == 40.5


@pytest.mark.parametrize("first", ["a,NA,NA", "a,-,-", "a,,"])
def test_a_first_row_with_gaps_is_data(first, read):
    assert len(read(f"site,x,y\n{first}\nb,1,2\na,2,5\nb,3,4\n")) == 4


@pytest.mark.parametrize("label", ["Summe", "", "合計"])
@pytest.mark.parametrize("summary", [np.sum, np.mean])
def test_totals_are_known_by_their_values(label, summary, read, rng):
    table = pd.DataFrame({"site": rng.choice(["a", "Average"], 40), "x": rng.gamma(3, 9, 40).round(2)})
    table["y"], table.loc[39, "site"] = rng.gamma(5, 20, 40).round(1), "Average"
    assert len(read(table.to_csv(index=False))) == 40
    with pytest.raises(ValueError, match="row 42 is a row of totals"):
        read(f"{table.to_csv(index=False)}{label},{summary(table['x']):.2f},{summary(table['y']):.2f}\n")


@pytest.mark.parametrize("on_top", [False, True])
def test_subtotals_and_totals_on_top_are_found(on_top, read, rng):
    table = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 8), "y": rng.gamma(5, 20, 24).round(1)})
    parts = [table] if on_top else [part for _, part in table.groupby("site")]
    rows = [[part, pd.DataFrame({"site": ["Zusammen"], "y": [part["y"].sum()]})] for part in parts]
    with pytest.raises(ValueError, match=f"row {2 if on_top else 10} is a row of totals"):
        read(
            pd.concat(rows[0][::-1] if on_top else [part for pair in rows for part in pair]).to_csv(
                index=False
            )
        )


@pytest.mark.parametrize("summary", [np.sum, np.mean])
@pytest.mark.parametrize("sizes", [[3] * 6, [2] * 8, [2, 3, 5, 3, 2, 4]])
def test_a_summary_under_each_small_group_is_found(summary, sizes, read, rng):
    groups = [rng.normal(50, 5, size).round(2) for size in sizes]
    rows = [f"{at},{value:.2f}\n" for at, group in enumerate(groups) for value in (*group, summary(group))]
    with pytest.raises(ValueError, match=f"row {sizes[0] + 2} is a row of totals"):
        read("sample,y\n" + "".join(rows))


def test_a_design_that_repeats_low_high_and_middle_has_no_summaries(read):
    assert len(read("dose\n" + "10.5\n30.5\n20.5\n" * 20)) == 60


@pytest.mark.parametrize("kind", ["differences", "sparse", "single precision"])
def test_coarse_values_with_long_tails_have_no_summaries(kind, read, rng):
    for _ in range(10):
        coarse = rng.normal(3, 0.3, 60).round(1)
        cells = {
            "differences": np.diff(coarse),
            "sparse": rng.choice([0, 0, 18.84422874450684, 14.453977584838867], 60),
            "single precision": coarse.astype(np.float32).astype(float),
        }[kind]
        assert len(read(pd.DataFrame({"y": cells}).to_csv(index=False))) == len(cells)


def test_notes_under_a_table_are_passed_over_but_a_sparse_row_is_not(read, workbook):
    rows = [["dose", "site", "y"], *([at, "ab"[at % 2], at % 5] for at in range(1, 9)), [None]]
    text = "\n".join(",".join(str(cell) for cell in row) for row in rows[:-1]) + "\n,,\n"
    with pytest.warns(br.DataWarning, match="From row 11 on"):
        assert len(workbook([*rows, ["Source: plant records"], ["All doses in mg"]])) == 8
    with pytest.warns(br.DataWarning, match="From row 11 on"):
        assert read(text + "Source: plant records,,\n")["dose"].tolist() == list(range(1, 9))
    assert len(read(text + "9,,\n")) == 9


def test_the_only_column_of_numbers_may_begin_late(read):
    table = read("site,crop,y\n" + "".join(f"s{at}x,rye,{at % 7 if at > 150 else ''}\n" for at in range(200)))
    assert list(table) == ["site", "crop", "y"]
    assert table["y"].count() == 49


def test_a_row_that_looks_like_totals_can_be_kept(read):
    assert len(read("y\n1\n2\n2\n1\n6\n", keep_totals=True)) == 5


def test_a_full_row_with_a_word_among_its_numbers_is_no_header(read):
    rows = ",code,note,y\n1,A,,5\n2,B,x,6\n" + "".join(f"{at},{at},y,{at % 4}\n" for at in range(3, 9))
    assert len(read(rows, text=["code"])) == 8


def test_the_header_can_be_named(read):
    assert list(read("1,2\n3,4\n\nx,y\n5,6\n7,9\n", header=4)) == ["x", "y"]
    assert list(read("Air,Air,Site\ntemp,wind,y\n5,6,1\n7,9,4\n")) == ["temp", "wind", "y"]


def test_one_column_of_averages_is_known_by_its_label_too(read, rng):
    y = rng.normal(50, 5, 30).round(1)
    with pytest.raises(ValueError, match="row 32 is a row of totals"):
        read(
            "run,y\n" + "".join(f"r{at},{value}\n" for at, value in enumerate(y)) + f"Moyenne,{y.mean():.1f}"
        )


def test_rows_of_data_are_seldom_taken_for_totals(rng):
    def is_refused(table):
        try:
            totals.refuse(table)
        except ValueError:
            return True
        return False

    draws = [lambda size: rng.normal(0, 9, size).round(1), lambda size: rng.poisson(1, size) * 1.0]
    shapes = [(rows, columns) for rows in (4, 10, 100) for columns in (1, 2, 6)]
    assert np.mean([is_refused(pd.DataFrame(d(s))) for d in draws for s in shapes for _ in range(60)]) < 0.003


def test_a_designs_centre_and_a_doubling_series_are_no_totals(read):
    assert len(read("a,b\n-1,-1\n-1,1\n1,-1\n1,1\n0,0\n0,0\n")) == 6
    assert len(read("dose\n1\n1\n2\n4\n8\n16\n32\n")) == 7


def test_parquet_is_read_as_pandas_reads_it(tmp_path):
    frame = pd.DataFrame({"t": [1.0, 2], "T": [5.0, 7]}, pd.Index(["a", "b"], name="run"))
    frame.to_parquet(path := tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(br.read(path), pd.read_parquet(path))
    assert br.read(path, ["run"])["run"].tolist() == ["a", "b"]


def test_compressed_text(read):
    pd.testing.assert_frame_equal(read(gzip.compress(CLEAN.encode()), "data.csv.gz"), read(CLEAN))
    with pytest.raises(ValueError, match=r"data\.csv\.gz: Compressed file ended"):
        read(gzip.compress(CLEAN.encode())[:-20], "data.csv.gz")


WORDS = st.sampled_from(["Köln", "a, b", "c; d", 'say "so"', "two words", "5 o'clock", "x|y"])
VALUES = st.integers(-(10**7), 10**7).map(lambda cents: cents / 100)


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.tuples(VALUES, WORDS, st.none() | VALUES), min_size=3, max_size=30, unique_by=lambda r: r[0]
    ),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from([[], [["Report"]], [["Report", "", ""], []], [["Exported", "today"], []]]),
    order=st.permutations(range(3)),
    gap=st.sampled_from(["", "NA", "-"]),
)
def test_tables_in_many_layouts_read_back(
    tmp_path_factory, rows, delimiter, marks, encoding, line_end, quoting, above, order, gap
):
    def spelled(cell):
        if isinstance(cell, float):
            return f"{cell:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
        return gap if cell is None else cell

    expected = pd.DataFrame(rows, columns=["Höhe", "site name", "y"]).astype({"y": float}).iloc[:, order]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([*above, expected.columns, *([spelled(row[at]) for at in order] for row in rows)])
    (path := tmp_path_factory.getbasetemp() / "layout.csv").write_bytes(text.getvalue().encode(encoding))
    found = br.read(path)
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, check_dtype=False, check_exact=True)
    assert found.index[0] == len(above) + 2
