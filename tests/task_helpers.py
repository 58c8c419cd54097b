"""Made-up studies with cues, features and blocks, and plain loops that score them."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

SHOWN = {"cue": "picture", "reset": "run", "features": ["stake"]}


def made_up(subjects=3, length=30, options="AB", seed=0):
    """Random choices, with cues of unequal frequency, a reset, and a few missed trials."""
    rng, n = np.random.default_rng(seed), subjects * length
    trial = np.tile(np.arange(1, length + 1), subjects)
    table = pd.DataFrame(
        {
            "subject": np.repeat([f"s{i}" for i in range(subjects)], length),
            "trial": trial,
            "run": np.where(trial > 2 * length // 3, "second", "first"),
            "block": np.where(trial // 4 % 2, "volatile", "stable"),
            "anxiety": np.repeat(rng.normal(size=subjects), length),
            "picture": rng.choice(["cat", "dog", "owl"], n, p=[0.5, 0.3, 0.2]),
            "choice": pd.Series(rng.choice(list(options), n)).mask(rng.random(n) < 0.04),
            "rt": rng.uniform(0.3, 1.2, n),
        }
    )
    for option in options:
        table[f"payoff_{option}"] = rng.integers(2, size=n)
        table[f"stake_{option}"] = rng.integers(1, 100, n)
    paid = [table.at[i, f"payoff_{c}"] if pd.notna(c) else np.nan for i, c in table.choice.items()]
    return table.assign(outcome=paid)


def delta_rule(table, rates, options="AB", cue="picture"):
    """The values before each trial, and whether each option was that cue's last choice."""
    memory, values, repeats = {}, [], []
    for (_, row), rate in zip(table.iterrows(), np.broadcast_to(rates, len(table)), strict=True):
        key = (row["subject"], row["run"], row[cue] if cue else None)
        value, last = memory.setdefault(key, (np.full(len(options), 0.5), np.zeros(len(options))))
        values.append(value.copy())
        repeats.append(last.copy())
        if pd.notna(row["choice"]):
            chosen = options.index(row["choice"])
            value[chosen] += rate * (row["outcome"] - value[chosen])
            last[:] = np.arange(len(options)) == chosen
    return np.array(values), np.array(repeats)


def softmax_scores(table, logits, lapse, options="AB"):
    chances = (1 - lapse) * softmax(logits, axis=1) + lapse / len(options)
    made = table["choice"].notna().to_numpy()
    return np.log(chances[made][np.arange(made.sum()), table["choice"][made].map(options.index)])


def scores(model):
    """Of a model whose parameters are all fixed."""
    return log_likelihood(model, draw_prior(model, 1, 0))[0]
