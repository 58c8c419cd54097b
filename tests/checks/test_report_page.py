import json
import re
from html.parser import HTMLParser

import pytest
from check_helpers import bandit, stand_in, stream, two_step

import hafvf_pymc as hv
from hafvf_pymc.posterior.diagnostics import what_ran
from hafvf_pymc.report import blocks, scores, write_report

pytestmark = pytest.mark.filterwarnings("error:The report lacks", "ignore::hafvf_pymc.FitWarning")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_PIXELS_PER_INCH", 30)
    monkeypatch.setattr("hafvf_pymc.posterior.sensitivity.FEWEST_DRAWS", 40)

    def write(fits):
        write_report(fits, tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return write


def delta_rule(trials, **options):
    return stand_in(hv.Model(trials, hv.RescorlaWagner()), **options)


def recorded(fit, **changes):
    fit.idata.attrs["hafvf_run"] = json.dumps(fit.run | changes)
    return fit


def test_a_page_is_whole_and_labels_stay_text(page_of):
    names = ("<script>a()</script>", "<i>é</i>")
    fit = recorded(stand_in(hv.Model(bandit(names, options=("<u>", "$_$")))), random_seed=8642)
    groups = set(fit.idata.children)
    page = page_of(fit)
    assert set(fit.idata.children) == groups
    assert not {"script", "i", "u", "link"} & set(page.tags)
    assert all(name in page.text for name in names)
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert "not shown" not in page.text.lower()
    assert what_ran(fit) and what_ran(fit) in page.text
    assert page.text.index("should not be trusted yet") < page.text.index("Missed trials")
    assert f"{fit.loo().elpd:.1f}" in page.text
    assert f"{fit.summary().loc['kappa0_group', 'median']:.3g}" in page.text
    for words in ("Around changes", "random seed 8642", "e1006713", f"hafvf_pymc {hv.__version__}"):
        assert words in page.text


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: hv.Model(bandit(["s1"]), response=hv.Diffusion()), "Response times"),
        (lambda: hv.Model(stream(), hv.RescorlaWagner(), hv.Report(repeats=True)), "Updates"),
        (lambda: hv.Model(two_step(), hv.RescorlaWagner()), "what unchosen options would have"),
    ],
)
def test_each_kind_of_response_gets_its_plots(page_of, make, words):
    text = page_of(stand_in(make())).text
    assert words in text
    assert ": not shown" not in text


def test_a_point_estimate_says_what_it_lacks(page_of):
    fit = recorded(delta_rule(bandit(payoffs=False), draws=1, chains=1), method="map")
    text = page_of(fit).text
    for words in ("approximation (map)", "LOO needs a posterior", "no posterior to draw"):
        assert words in text
    assert "converged" not in text


def test_a_tiny_interrupted_fit_of_one_trial(page_of):
    fit = delta_rule(bandit(["s1"], 1, payoffs=False), draws=2, chains=1)
    text = page_of(recorded(fit, interrupted=True)).text
    assert "interrupted before its planned end" in text
    assert "LOO needs at least" in text
    assert not re.search(r"R-hat[^.]*\bnan\b", text)


def test_several_fits_are_compared(page_of, monkeypatch):
    monkeypatch.setattr("hafvf_pymc.report.page.sections", lambda *_: [])
    fits = {"<b>delta": delta_rule(bandit()), "kalman": stand_in(hv.Model(bandit(), hv.Kalman()))}
    text = page_of(fits).text
    for name, row in hv.compare(fits).iterrows():
        assert re.search(rf"{name} +{row['rank']} .*{row['elpd']:.1f}", text)


def test_fits_of_different_data_are_not_compared(page_of, monkeypatch):
    monkeypatch.setattr("hafvf_pymc.report.page.sections", lambda *_: [])
    text = page_of({"a": delta_rule(bandit()), "b": delta_rule(bandit(length=20))}).text
    assert "explain different data" in text


def test_a_large_fit_is_scored_on_fewer_draws_and_says_so(monkeypatch):
    monkeypatch.setattr(scores, "_FEWEST_DRAWS", 30)
    monkeypatch.setattr(scores, "_MOST_CELLS", 1)
    fit = delta_rule(bandit(), draws=60)
    assert "uses 30 of the draws" in str(list(scores.loo(fit, scores.affordable(fit))))
    assert fit.idata["posterior"].sizes["draw"] == 30
    fit.loo(store=False)
    assert scores.affordable(fit) is fit


def test_a_failing_part_warns_and_keeps_the_rest():
    def parts():
        yield blocks.Text("first")
        raise ZeroDivisionError("oops")

    with pytest.warns(RuntimeWarning, match="oops"):
        first, reason = blocks.attempt("Part", parts)
    assert (first.text, reason.text) == ("first", "Part: failed with ZeroDivisionError: oops")


def test_nothing_is_overwritten_and_only_fits_are_taken(tmp_path):
    (path := tmp_path / "report.html").write_text("mine")
    with pytest.raises(hv.InputError, match="already exists"):
        delta_rule(bandit()).report(path)
    assert path.read_text() == "mine"
    for wrong in ({}, "fit.nc", {"a": "fit.nc"}):
        with pytest.raises(hv.InputError, match="takes a Fit"):
            write_report(wrong, path, overwrite=True)
