import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesreg as br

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
    duckdb.from_df(frame.astype({"site": object})).write_parquet(str(tmp_path / "data[1].parquet"))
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
        (b"part,y\na,1\nb,2\nTotal,3\n", "row 4 is a row of totals"),
        (b"x,y\n1,a\0b\n2,c\n3,d\n", "not text"),
        (b"", "needs a row of column names"),
        (b"PK\x03\x04 cut short", "not a whole xlsx"),
        (b"PAR1 cut short", "not a whole Parquet"),
    ],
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
