"""How formulas are read: against Formulaic, against least squares, and with hostile text."""

import json
import sys
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc.model.effects import Design

TESTS = Path(__file__).parents[1]
_rng = np.random.default_rng(0)
SUBJECT = np.repeat(np.arange(24), 12)
FRAME = pd.DataFrame(
    {
        "age": _rng.integers(20, 70, 24)[SUBJECT],
        "group": np.array(["b", "a", "c"] * 8)[SUBJECT],
        "dose": np.repeat([1, 2, 4, 1], 6)[SUBJECT],
        "block": np.tile(["x", "y"], 144),
        "trial": np.tile(np.arange(12), 24),
        "stake size": _rng.uniform(1, 3, 288),
        "hard": _rng.random(288) < 0.4,
    }
)


def design(formula, frame=FRAME, **options):
    return Design.of("x", formula, frame, SUBJECT, 24, **options)


def per_unit(made):
    values = np.column_stack([made.between[SUBJECT], made.within]) * made.scale
    return pd.DataFrame(values, columns=made.terms)


@pytest.mark.parametrize(
    "formula",
    [
        "1 + age + group + hard",
        "block * age * hard",
        "(age + group + block)**2 - age:group",
        "group / age + trial %in% block",
        "group:block",
        "block + group:block + 2:age",
        "C(dose) + C(group, contr.treatment('b')) + C(block, levels=['y', 'x'])",
        "C(group, contr.sum) * trial + C(dose, Helmert)",
        "C(group, [[1], [0], [-1]]) + C(trial//4 + 1)",
        "scale(age) + center(trial):block + I(center(age)**2)",
        "poly(trial, 3) + bs(age, df=4)",
        "log(`stake size`) + `stake size` + np.sqrt(age) + {-trial/2} + np.abs(trial - 3)",
        "I((age > 40) & (group != 'a')) + I(trial % 2 == 0)",
        "C(group + block)",
    ],
)
def test_columns_and_names_agree_with_formulaic(formula):
    theirs = pd.DataFrame(formulaic.model_matrix(formula, FRAME)).drop(columns="Intercept")
    theirs, made = theirs.astype(float), design(formula, centre_first=False)
    order = sorted(theirs, key=lambda name: theirs[name].round(9).groupby(SUBJECT).std().any())
    assert list(made.terms) == order
    assert_allclose(per_unit(made), (theirs - theirs.mean())[order], atol=1e-9)


def test_a_main_effect_is_the_one_at_the_average():
    age, block = FRAME["age"] - FRAME["age"].mean(), (FRAME["block"] == "y") - 0.5
    columns = per_unit(design("block * age"))
    fitted = np.linalg.lstsq(columns, 2 * block + 0.1 * age + 0.3 * block * age)[0]
    expected = {"age": 0.1, "block[T.y]": 2, "block[T.y]:age": 0.3}
    assert dict(zip(columns, fitted, strict=True)) == pytest.approx(expected)


def test_a_nested_term_gives_each_levels_own_slope():
    slopes = FRAME["group"].map({"a": 1, "b": 2, "c": 4})
    columns = per_unit(design("group / age")).assign(intercept=1)
    assert_allclose(np.linalg.lstsq(columns, slopes * FRAME["age"])[0][2:5], [1, 2, 4])


@pytest.mark.parametrize("formula", ["block * age", "age * trial * group", "group / age"])
def test_the_zero_and_unit_of_a_covariate_change_nothing(formula):
    a, b = design(formula), design(formula, FRAME.assign(age=12 * FRAME["age"] - 500))
    assert_allclose(a.between, b.between, atol=1e-12)
    assert_allclose(a.within, b.within, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "random", "fixed"),
    [
        ("block * age", ["block[T.y]"], ["block[T.y]:age"]),
        ("trial * age + hard * trial", ["trial", "hard", "hard:trial"], ["trial:age"]),
        ("C(dose > 1) / trial", ["C(dose > 1)[False]:trial", "C(dose > 1)[True]:trial"], []),
    ],
)
def test_a_term_across_levels_shares_the_random_slope_of_its_part_within(formula, random, fixed):
    made = design(formula)
    assert list(made.within_terms) == random + fixed and made.n_random == len(random)


@pytest.mark.parametrize(
    "name", ["Treatment", "center", "lag", "bdi.total", "C", "np", "log", "Sum"]
)
def test_a_column_may_have_any_name(name):
    frame = FRAME.rename(columns={"age": name})
    made = design(f"{name} + log({name}) + C(group, Sum)", frame)
    assert_allclose(made.between, design("age + log(age) + C(group, Sum)").between)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("trial + (1 + trial | subject)", r"for `x \+ \(1 \+ x \| subject\)`, write `x`"),
        ("age - 1", "Keep the intercept"),
        ("0 + age", "Keep the intercept"),
        ("age group", "cannot be read at 'group'"),
        ("log(age", "never closed"),
        ("age +", "ends too soon"),
        ("log(group)", "needs numbers"),
        ("I(age^2)", r"\*\* for a power"),
        ("I(trial + 9**9**9)", "not a finite number"),
        ("I(group * 9999999999)", "needs numbers"),
        ("poly(age, 999999999)", "20 at most"),
        ("(" + "+".join(f"I(age+{i})" for i in range(30)) + ")**999999999", "more than 200 terms"),
        ("C(`stake size`):C(trial)", "more than 500 effects"),
        ("C(group, levels=['a', 'b'])", "'c' in data row 25"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_read_is_refused_in_plain_words(formula, message):
    with pytest.raises(hv.InputError, match=message) as caught:
        design(formula)
    assert "\x1b" not in str(caught.value)


_watching = []
sys.addaudithook(lambda event, given: _watching and event == "exec" and _watching.append(given[0]))


@contextmanager
def no_code_runs():
    """Python reports every `eval` and `exec`. Only imports may cause one."""
    _watching.append(None)
    try:
        yield
    finally:
        ran = _watching[1:]
        _watching.clear()
    assert not [code for code in ran if "canary" in repr((code.co_names, code.co_consts))]


ATOMS = ["canary", "'canary'", "`canary`", "group", "'`'", '"`"', "2", "0", "9**9", "[1]", "np"]
FORMS = [
    *(f"{name}(@)" for name in ("I", "C", "log", "scale", "np.save", "eval", "__import__", "Q")),
    *(f"{name}(@, @)" for name in ("C", "poly", "bs", "center", "contr.treatment", "np.exp")),
    *(f"(@ {sign} @)" for sign in ("+", "-", "*", "**", "/", "%", ":", "==", "<<", "|", "and")),
    *("{@}", "@.real", "@[@]", "[@]", "-@", "(lambda: @)()", "f'{@}'", "C(@, levels=@)", "@`@"),
    *("I(*@)", "scale(canary, **@)", "scale(canary, _state=@)", "C(group, Treatment(@))"),
]
CODE = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(
        lambda form, a, b: form.replace("@", a, 1).replace("@", b),
        *(st.sampled_from(FORMS), inner, inner),
    ),
    max_leaves=8,
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(CODE | CODE.map("I({})".format) | st.text("canry1 ()`'\"{}+*:~|.\\\n\0", max_size=20))
@example("I(canary + 1)")
def test_no_formula_reaches_eval_or_ends_in_a_raw_error(formula):
    with no_code_runs(), suppress(hv.InputError):
        design(formula, FRAME.assign(canary=FRAME["age"]))


def test_a_saved_fit_cannot_run_code(tmp_path):
    tree = xr.load_datatree(TESTS / "reference" / "fit_format_1.nc", engine="h5netcdf")
    code = f"I(trial + ('`' == np.save({str(tmp_path / 'ran')!r}, 1)) + ('`' == 1))"
    changed = json.loads(tree.attrs["hafvf_model"]) | {"effects": {"stickiness": code}}
    tree.attrs["hafvf_model"] = json.dumps(changed)
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with pytest.raises(hv.InputError, match="not allowed"):
        hv.load(tmp_path / "fit.nc")
    assert not (tmp_path / "ran.npy").exists()


@pytest.fixture(scope="module")
def typed_by_hand():
    with warnings.catch_warnings(action="ignore", category=hv.DataWarning):
        return hv.read_trials(TESTS / "cases" / "covariates.csv")


def test_text_among_numbers_is_refused_by_cell(typed_by_hand):
    with pytest.raises(hv.InputError, match=r"'unknown' in data row 1 among numbers.*C\(age\)"):
        hv.Model(typed_by_hand, effects="kappa0 ~ age")
    assert len(hv.Model(typed_by_hand, effects="kappa0 ~ C(age)").coords["kappa0_term"]) == 17


def test_a_level_spelt_in_two_ways_is_warned_of(typed_by_hand):
    with pytest.warns(hv.DataWarning, match="'Control' in data row 1.*apart from 'control'"):
        hv.Model(typed_by_hand, effects="kappa0 ~ group")


@pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")
def test_sound_columns_build_in_silence(typed_by_hand):
    model = hv.Model(typed_by_hand, effects="kappa0 ~ center + bdi.total")
    assert model.coords["kappa0_term"] == ("center", "bdi.total")


@pytest.mark.parametrize(
    ("usual", "odd", "doubted"),
    [
        (["patient", "control"], "contrl", True),
        (["patient", "control"], "sibling", False),
        (["site1", "site2"], "site3", False),
        (["male", "male"], "female", False),
        (["10", "20"], "2O", True),
        (range(20, 44), -999, True),
        (range(20, 44), 80, False),
    ],
)
def test_a_slip_in_one_subjects_cell_is_doubted(usual, odd, doubted):
    values = np.array([*np.resize(list(usual), 23).tolist(), odd])[SUBJECT]
    doubts = design("z", FRAME.assign(z=values)).doubts
    assert [f"{odd!r} in data row 277" in each for each in doubts] == [True] * doubted
