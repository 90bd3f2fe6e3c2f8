"""A file to predict is read as the fit's own file was."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.cli.main import main

HEADER = "area;depth;share"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """y = area + 100 depth + 1,000 share, from a file with decimal commas and percentages."""
    folder, rng = tmp_path_factory.mktemp("german"), np.random.default_rng(0)
    rows = [f"{HEADER};y"]
    for area, depth, share in rng.integers((1000, 10, 1), (9000, 99, 99), (40, 3)):
        y = area + 10 * depth + 10 * share + rng.integers(2)
        rows.append(f"{area // 1000}.{area % 1000:03};{depth // 10},{depth % 10};{share}%;{y}")
    (folder / "data.csv").write_text("\n".join(rows))
    assert main(f"fit {folder}/data.csv --target y --hidden 0 --quiet --out {folder}/fit.npz".split()) == 0
    return folder / "fit.npz"


@pytest.fixture
def predict(saved, tmp_path, capsys):
    def call(content, *options):
        path = content
        if isinstance(content, str):
            (path := tmp_path / "new.csv").write_text(content)
        code = main(["predict", str(saved), str(path), *options])
        out, error = capsys.readouterr()
        return error if code else pd.read_csv(io.StringIO(out))["mean"][0]

    return call


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}\n7.357;3;20%",
        f"{HEADER}\n7.357;3,0;20%",
        f"{HEADER}\n7357;3.0;20%",
        'area,depth,share\n"7,357",3.0,20%',
        "area\tdepth\tshare\n7.357\t3,0\t20%",
    ],
)
def test_what_can_be_read_in_one_way_is(predict, content):
    assert predict(content) == pytest.approx(7857, abs=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}\n7.357;3.1;20%", "'7.357' at row 2, column 'area' could have decimals or thousands"),
        (f"{HEADER}\n7357;3,125;20%\n7357;3;20.5%", "'3,125' at row 2, column 'depth' could have"),
        (f"{HEADER}\n7.357;3;20%\n3.1;3;20%", "'3.1' at row 3, column 'area' does not use"),
        ("area,depth,share\n7.357,3,20%", "'7.357' at row 2, column 'area' could have"),
        (
            f"{HEADER}\n7357;3,125;20%\n7357;3.125;20%",
            "'3.125' at row 3, column 'depth' could have thousands",
        ),
        (f"{HEADER}\n7357;3;20", "column 'share' has no percent signs"),
        (f"{HEADER}\n7357;3%;20%", "column 'depth' has percent signs"),
        (f"{HEADER}\n7357;3;20%\n7357;3;20", "'20' at row 3, column 'share' has no percent sign"),
    ],
)
def test_a_conflict_is_refused(predict, content, message):
    assert message in predict(content)


def test_a_given_mark_settles_it(predict):
    assert predict(f"{HEADER}\n7.357;3.0;20%", "--decimal", ",") == pytest.approx(7857, abs=2)
    assert predict(f"{HEADER}\n7,357;3.0;20%", "--decimal", ".") == pytest.approx(7857, abs=2)


def test_a_workbook_shows_percentages_by_their_format(predict, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER.split(";"))
    book.active.append([7357, 3, 0.2])
    book.save(path := tmp_path / "new.xlsx")
    assert "has no percent signs" in predict(path)
    book.active["C2"].number_format = "0%"
    book.save(path)
    assert predict(path) == pytest.approx(7857, abs=2)


def test_text_among_a_workbooks_numbers_is_in_doubt(tmp_path):
    pd.DataFrame({"a": [4000, "4.142", 5200, 70], "b": [1, 5, 2, 9]}).to_excel(
        path := tmp_path / "t.xlsx", index=False
    )
    with pytest.raises(ValueError, match="row 3, column 'a' could have decimals or thousands"):
        br.read(path)
    assert br.read(path, decimal=",")["a"][3] == 4142


def test_a_series_remembers_its_file_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{at % 7},5;{at % 5 + 1}%" for at in range(40)]
    (tmp_path / "data.csv").write_text("\n".join(["y;u", *rows]))
    (tmp_path / "future.csv").write_text("u\n2\n3\n")
    line = "fit data.csv --target y --inputs u --y-lags 1 --hidden 0 --out fit.npz"
    assert main(line.split()) == 0
    assert br.load("fit.npz").regression.notation.percentages == ("u",)
    assert main(["forecast", "fit.npz", "--future", "future.csv"]) == 1
    assert "has no percent signs" in capsys.readouterr().err
