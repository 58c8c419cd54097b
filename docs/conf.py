"""The manual as a web site, for `make docs`.

The source folder is the repository's root, so that links between the pages, the notebooks and the
changelog are the same on the site as in a clone.
"""

import inspect
import re
from pathlib import Path

import hafvf_pymc
import hafvf_pymc.report

DOCS = Path(__file__).parent
NAMED_IN_PAGES = {
    name
    for page in DOCS.glob("*.md")
    for name in re.findall(r"(?:[.`]|def )(\w+)", page.read_text(encoding="utf-8"))
}

project = "hafvf_pymc"
release = hafvf_pymc.__version__
root_doc = "docs/index"
include_patterns = [
    *("README.md", "CHANGELOG.md", "CONTRIBUTING.md"),
    *("docs/*.md", "docs/generated/**", "notebooks/*.ipynb", "data/**README.md"),
]
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx-mathjax-offline",
]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # the tests run the notebooks
nb_merge_streams = True

templates_path = [str(DOCS / "_templates")]
default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_extra_path = ["_root"]
html_static_path = ["_static"]
html_css_files = ["notebooks.css"]
smartquotes_action = "D"  # dashes only: curly quotes would spoil values that readers copy
html_show_copyright = False
html_copy_source = False
copybutton_exclude = ".linenos, .gp, .go"


def write_reference(module):
    """A table of the names in `__all__`, from which autosummary makes a page for each."""
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    title = module.__name__
    lines = [title, "=" * len(title), "", f".. automodule:: {title}", ""]
    lines += [".. autosummary::", "   :toctree: ../names", "   :signatures: none", ""]
    lines += [f"   {name}" for name, member in members.items() if callable(member)]
    folder = DOCS / "generated/modules"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{title}.rst").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for member in filter(inspect.ismodule, members.values()):
        write_reference(member)


def hide_internals(app, what, name, member, skip, options):
    """A class shows the members that have an example, or that a page of the manual names."""
    public = ">>>" in (inspect.getdoc(member) or "") or name in NAMED_IN_PAGES
    return skip or not public


def list_new_pages(app, name, source):
    """A page that index.md does not place joins the how-to guides."""
    if name == root_doc:
        placed = source[0].split("\n")
        new = [page.stem for page in sorted(DOCS.glob("*.md")) if page.stem not in placed]
        new.remove("index")
        end = source[0].index("```", source[0].index(":caption: How-to guides"))
        source[0] = source[0][:end] + "".join(f"{page}\n" for page in new) + source[0][end:]


def unlink_folders(app, name, source):
    """A link to a folder works in a clone, but the site has no page for it."""
    here = (app.srcdir / name).parent
    source[0] = re.sub(
        r"\[([^\[\]]+)\]\(([\w./-]+)\)",
        lambda link: link[1] if (here / link[2]).is_dir() else link[0],
        source[0],
    )


def setup(app):
    write_reference(hafvf_pymc)
    write_reference(hafvf_pymc.report)
    app.connect("autodoc-skip-member", hide_internals)
    app.connect("source-read", list_new_pages)
    app.connect("source-read", unlink_folders)
