import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from hafvf_pymc import InputError, datasets

NAME = "fontanesi2019"
SIMULATED = b""",participant,block_label,trial_block,f_cor,f_inc,cor_option,inc_option,rt,accuracy
0,1,1,1,50,30,2,1,0.9,1
1,1,2,1,52,31,4,3,0.8,0
"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A simulated file on a local server, which stands in for the authors' repository."""
    dataset = replace(datasets._DATASETS[NAME], sha256=hashlib.sha256(SIMULATED).hexdigest())
    file = tmp_path / "host" / dataset.repository / dataset.commit / dataset.path
    file.parent.mkdir(parents=True)
    file.write_bytes(SIMULATED)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(datasets._DATASETS, NAME, dataset)
        monkeypatch.setattr(datasets, "_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HAFVF_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def test_load_reads_the_columns_and_cites(served):
    trials = datasets.load(NAME)
    assert trials.choice.tolist() == [1, 2]
    assert trials.episode.tolist() == [0, 1]
    assert "10.3758/s13423-018-1554-2" in trials.describe()


def test_a_cached_file_needs_no_server_unless_damaged(served, tmp_path):
    path = datasets.fetch(NAME)
    assert path.parent == tmp_path / "cache"
    path.write_bytes(b"damaged")
    assert datasets.fetch(NAME).read_bytes() == SIMULATED
    served.unlink()
    assert datasets.fetch(NAME).read_bytes() == SIMULATED


def test_a_changed_file_is_not_kept(served, tmp_path):
    served.write_bytes(SIMULATED + b"\n")
    with pytest.raises(InputError, match="not give the published file"):
        datasets.fetch(NAME, cache=tmp_path / "other")
    assert not list((tmp_path / "other").iterdir())


def test_a_failed_download_says_where_to_put_the_file(served):
    with pytest.raises(InputError, match=r"/elsewhere/.*save that file as .*fontanesi2019\.csv"):
        datasets.fetch(NAME, mirror=f"{datasets._HOST}/elsewhere/")


def test_unknown_name():
    with pytest.raises(InputError, match="zorowitz2023_reversal"):
        datasets.citation("nothing")
