import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import EFFECTS, planks

import bayesreg as br
from bayesreg.data.numbers import numbers_in

LINE = br.Model(br.Linear())


def test_categories_and_booleans_give_the_fit_of_dummies_made_by_hand():
    X, y = planks(120)
    fit = br.fit(X, y, LINE)
    dummies = np.column_stack([X["width"], pd.get_dummies(X["wood"]), X["dry"], X["grade"] == 2]).astype(
        float
    )
    np.testing.assert_allclose(fit.predict(X).std, br.fit(dummies, y, LINE).predict(dummies).std)
    names = ["width", "wood=oak", "wood=pine", "wood=teak", "dry", "grade=2"]
    assert fit.to_arviz(draws=5, prior=False)["constant_data"]["input"].values.tolist() == names
    assert list(fit.relevance().index) == ["wood", "width", "dry", "grade"]
    assert "wood=teak" in br.fit(X, y, br.Model(br.Linear(), br.priors.Gaussian("input"))).summary()
    assert [label.get_text() for label in br.plots.partial_dependence(fit).axes[1].get_xticklabels()] == list(
        EFFECTS
    )
    assert br.selection.select_inputs(X, y, LINE).names == ["width", "wood", "dry"]


def test_columns_are_matched_by_name_in_pandas_and_polars_and_by_position_in_arrays():
    X, y = planks(80)
    fit, new = br.fit(X, y, LINE), planks(7, 1)[0]
    expected = fit.predict(new).mean
    polars = pl.DataFrame(new.to_dict("list"))
    for same in (
        new.iloc[:, ::-1].assign(extra="x"),
        polars,
        polars[::-1][::-1],
        new.to_numpy(),
        new.astype(str),
    ):
        np.testing.assert_allclose(fit.predict(same).mean, expected)
    with pytest.raises(ValueError, match="lacks the column 'wood'"):
        fit.predict(new.drop(columns="wood"))
    from_polars = pl.DataFrame(X.to_dict("list")).with_columns(pl.col("grade").cast(str).cast(pl.Categorical))
    np.testing.assert_allclose(br.fit(from_polars, y.to_numpy(), LINE).predict(new).mean, expected)


def test_every_tool_takes_a_fit_with_categories():
    X, y = planks(90)
    X.loc[:5, "width"] = np.nan
    fit = br.fit(X, y, br.Model(br.MLP(3)))
    assert br.compare({"a": fit}, test=planks(20, 1))["rmse"].item() < 0.5
    assert br.assess.cross_validate(fit, 3).error < 1 and len(br.assess.hyperprior_sensitivity(fit)) > 1
    for plot in ("bands", "calibration", "residuals", "relevance", "weights"):
        assert getattr(br.plots, plot)(fit).axes[0].has_data()


def test_no_row_is_dropped_and_being_missing_can_be_learnt():
    X, y = planks(200)
    is_missing = np.arange(200) % 5 == 0
    y = y - X["width"] * is_missing + 5 * is_missing
    marked = X.assign(width=X["width"].astype(str).mask(is_missing, "?"))
    fits = [br.fit(frame, y, LINE) for frame in (X.assign(width=X["width"].mask(is_missing)), marked)]
    assert len(fits[0].data.X) == 200 and "width=(missing)" in fits[0].data.input_names
    np.testing.assert_allclose(fits[0].predict(marked).mean, y, atol=0.4)
    np.testing.assert_allclose(fits[0].weights, fits[1].weights)


@pytest.mark.parametrize(("column", "value"), [("wood", "elm"), ("wood", None), ("width", np.nan)])
def test_an_unknown_value_widens_the_error_bars_enough_to_cover(column, value):
    fit, (new, truth) = br.fit(*planks(300), LINE), planks(400, 1)
    known = fit.predict(new)
    new.loc[1:, column] = value
    with pytest.warns(br.DataWarning, match=f"399 of the rows .* column '{column}'"):
        found = fit.predict(new)
    assert found.mean[0] == pytest.approx(known.mean[0]) and found.extrapolating[1:].all()
    assert np.median(found.std) > 5 * np.median(known.std)
    assert np.mean(np.abs(found.cdf(truth) - 0.5) < 0.45) > 0.8


def test_identifiers_are_left_out_aloud_and_many_categories_are_capped(rng):
    X, y = planks(1000)
    X = X.assign(serial=[f"P-{i}" for i in range(1000)], shop=[f"s{i}" for i in rng.integers(80, size=1000)])
    with pytest.warns(br.DataWarning) as caught:
        fit = br.fit(X, y, LINE)
    assert "identifier" in str(caught[0].message) and "80 categories" in str(caught[1].message)
    assert fit.data.X.shape[1] == 6 + 65 and "'serial' was left out" in fit.summary()
    assert len(fit.predict(X.drop(columns="serial")[:3]).mean) == 3


@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=9),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_numbers_are_read_back_in_every_convention(values, marks):
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    found = numbers_in(pd.Series(cells), ".,").values
    np.testing.assert_array_equal(found, [float(f"{value:.2f}") for value in values])


def test_decimal_commas_in_a_frame_are_numbers_and_doubtful_ones_are_refused():
    X = pd.DataFrame({"x": ["0,5", "1,5", "0,5", "2,25"] * 3})
    assert br.fit(X, np.arange(12), LINE).data.X[:4, 0].tolist() == [0.5, 1.5, 0.5, 2.25]
    with pytest.raises(ValueError, match="'1,500' at row 0, column 'x' could have decimals or thousands"):
        br.fit(pd.DataFrame({"x": ["1,500", "2,250", "7"]}), [1, 2, 3])


def test_nullable_columns_of_pandas_and_polars():
    columns = {"n": [1, None, 3, 4] * 3, "b": [True, False, None, True] * 3, "s": ["a", None, "b", "a"] * 3}
    fits = [
        br.fit(X, np.arange(12), LINE)
        for X in (pd.DataFrame(columns).convert_dtypes(), pl.DataFrame(columns))
    ]
    assert fits[0].data.X[1].tolist() == [3, 1, 0, 0, 1, 0, 0]
    np.testing.assert_array_equal(fits[0].data.X, fits[1].data.X)


def test_categories_that_differ_only_in_case_are_named():
    with pytest.warns(br.DataWarning, match="'Male' and 'male' as different categories"):
        br.fit(pd.DataFrame({"sex": ["Male", "male", "female"] * 4}), np.arange(12), LINE)


@pytest.mark.parametrize("kind", ["category", object])
def test_signs_and_none_are_categories(kind):
    X = pd.DataFrame({"charge": ["+", "-", "none"] * 9}, dtype=kind)
    np.testing.assert_allclose(br.fit(X, [1, -1, 0] * 9, LINE).predict(X[:3]).mean, [1, -1, 0], atol=1e-3)


def test_a_null_in_an_arrow_dictionary_is_missing():
    X = pa.table({"site": pa.array(["a", "b", None] * 9).dictionary_encode()})
    fit = br.fit(X, [1, 2, 7] * 9, LINE)
    assert fit.data.input_names == ("site=(missing)", "site=a", "site=b")
    np.testing.assert_allclose(fit.predict(X[:3]).mean, [1, 2, 7], atol=1e-3)


@pytest.mark.parametrize("along", ["wood", 1])
def test_bands_show_a_category_by_its_levels_at_real_rows(along):
    X, y = planks(120)
    fit = br.fit(X, y, LINE)
    (axes,) = br.plots.bands(fit, along=along).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == list(EFFECTS) and len(axes.patches) == 6
    for wood, mean in zip(EFFECTS, axes.lines[0].get_ydata(), strict=True):
        assert np.isclose(fit.predict(X[X["wood"] == wood]).mean, mean).any()


def test_a_slice_passes_through_a_real_row(rng):
    X = pd.DataFrame({"x": rng.normal(size=100), "site": ["a", "b"] * 50, "z": [-1.0, 1.0] * 50})
    fit = br.fit(X, X["x"] + 5 * X["z"] + 0.1 * rng.normal(size=100), LINE)
    x, curve = br.plots.bands(fit).axes[0].lines[0].get_data()
    assert np.isclose(np.interp(X["x"], x, curve), fit.predict(X).mean).sum() == 50
