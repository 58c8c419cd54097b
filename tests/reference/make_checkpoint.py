"""Saves a checkpoint of the saved fit's model, halfway through its draws, and the draws so far.

Run it once for each new format. The files of earlier formats stay as they are.
"""

import json
from pathlib import Path
from unittest.mock import patch

import hafvf_pymc as hv
from hafvf_pymc.inference.guided import checkpoint, sampler, status

SETTINGS = {"draws": 40, "tune": 20, "chains": 2, "random_seed": 1}


def interrupt_halfway(shown):
    state = shown._sampler
    if state.final and state.phase == "running" and len(state.chains[0].draws) >= 20:
        raise KeyboardInterrupt


path = Path(__file__).with_name(f"checkpoint_format_{checkpoint.FORMAT}.npz")
model = hv.load(path.with_name("fit_format_2.nc")).model
with (
    patch.object(status.Status, "show", interrupt_halfway),
    patch.object(sampler, "_STRETCH", 10),
):
    fit = model.fit(**SETTINGS, cores=1, checkpoint=path)
expected = {"settings": SETTINGS, "draws": fit.posterior["learning_rate"].to_numpy().tolist()}
path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
