"""One self-contained HTML page about a fit, or about several and their comparison."""

from hafvf_pymc.report.page import write_report

__all__ = ["write_report"]
