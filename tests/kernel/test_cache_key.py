import runpy

from hafvf_pymc.simd.driver import Kernel, source_digest

KERNEL = """
from hafvf_pymc.simd.lanes import compiled

@compiled
def forward(settings, a, b, c, out, work):
    return True
"""


def test_an_edit_beside_a_kernel_renews_its_cached_code(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    kernel = Kernel("own", runpy.run_path(str(tmp_path / "kernel.py"))["forward"])
    digests = []
    for equation in ("RATE = 1", "RATE = 2", "RATE = 1"):
        (tmp_path / "equations.py").write_text(equation)
        source_digest.cache_clear()
        digests.append(kernel.digest())
    assert digests[0] == digests[2] != digests[1]
