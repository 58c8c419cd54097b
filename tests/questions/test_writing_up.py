"""From an analysis file to the tables, the report and the methods, through a saved fit."""

import re
from pathlib import Path

import pandas as pd
import pytest
from check_helpers import bandit, stand_in, stream

import hafvf_pymc as hv
from hafvf_pymc.cli import main

pytestmark = [
    pytest.mark.xdist_group("clinic"),
    pytest.mark.filterwarnings("error:The report lacks", "ignore::hafvf_pymc.FitWarning"),
]
ANALYSIS = """
learner = "RescorlaWagner"
effects = ["learning_rate ~ group"]
[results]
keep = ["run"]
contrast = [{quantity = "surprise", by = "block", negligible = 0.1, draws = 10}]
correlate = {parameter = "stickiness", column = "age"}
events = {onset = "feedback_time", modulators = "prediction_error", run = "run", draws = 5}
"""


def test_an_analysis_file_gets_its_answers(clinic_table, tmp_path, monkeypatch, no_sampling):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hafvf_pymc.report.blocks.Figure.savefig", lambda *_, **__: None)
    clinic_table.to_csv("study.csv", index=False)
    Path("study.toml").write_text(ANALYSIS)
    assert not main(["fit", "study.csv", "--model", "study.toml", "--out", "out", "--quiet"])

    fit, written = hv.load("out"), pd.read_csv("out/results.csv", index_col=["question", "row"])
    contrast, correlation = fit.ask().values()
    title = "contrast of surprise by block, negligible from -0.1 to 0.1"
    assert written.loc[(title, "block = volatile - stable"), "lower"] == pytest.approx(
        contrast["lower"].item()
    )
    assert list(written.loc["means of learning_rate by group", "median"]) == pytest.approx(
        list(fit.means("learning_rate", "group")["median"])
    )
    assert "run" in pd.read_csv("out/trajectories.csv") and "age" in pd.read_csv(
        "out/subjects_wide.csv"
    )
    assert len(list(Path("out/events").rglob("*.tsv"))) == 24
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "not shown" not in page and f"{correlation['median'].item():.3g}" in page
    for words in ("Learning curve, by group", "The mean over subjects, by group", "prior_below"):
        assert words in page


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"mean": {"quantity": "value"}}, "Did you mean 'means'"),
        ({"contrast": {"quantity": "value"}}, "lacks its `by`"),
        ({"contrast": {"quantity": "stickiness", "by": "block"}}, "Add the terms 'block'"),
        ({"by": "grop"}, "Did you mean 'group'"),
        ({"events": {"onset": "cue_time"}}, "does not rise"),
    ],
)
def test_a_question_that_has_no_answer_is_refused_before_the_fit(clinic, results, message):
    with pytest.raises(hv.InputError, match=message):
        hv.Analysis(learner="RescorlaWagner", results=results).model(clinic.model.trials)


def test_the_methods_state_the_study_and_the_priors(clinic):
    text = clinic.methods()
    for words in (
        "287 choices of 12 participants",
        "subtracting 0.5 and dividing by 0.5",
        "left out 1 trial (0.3%)",
        "never reset",
        "learning_rate depended on block, group, age and the interaction block × group",
        "random slopes",
    ):
        assert words in text
    stated = re.search(r"parameter inverse_temperature .*? on (\S+) \((\S+) to (\S+)\)", text)
    expected = "median {}, 90% from {} to {}".format(*stated.groups())
    assert clinic.model.prior_table().loc["inverse_temperature", "prior"] == expected
    assert "Moens" not in text


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: hv.Model(bandit(), hv.HAFVF(sweeps=4), hv.Diffusion(deadline=2)), "for 4 sweeps"),
        (lambda: hv.Model(stream(), hv.HAFVF(levels=1), hv.Report()), "departs from Moens"),
        (
            lambda: hv.Model(bandit(), hv.Kalman(), hv.Softmax(utility="value*option")),
            "value × option",
        ),
    ],
)
def test_the_methods_are_prose(make, words):
    text = stand_in(make(), 8).methods()
    assert words in text and not re.search(
        r"[=~'{}\[\]]\s*[\d'\"]|[a-zA-Z]\(|None|True|nan\b|\binf\b", text
    )
