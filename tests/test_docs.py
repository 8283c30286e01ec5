"""The docs' `sh` and `python` blocks run as written, and their links hold. `shell` blocks need Docker or an install."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.processes import running
from tests.support import ROOT, clean_environment, free_port, minilm_folder, program

OTHER_PAGES = ["README.md", "CHANGELOG.md", "benchmarks/README.md", "model_store/README.md"]
PAGES = [*(ROOT / name for name in OTHER_PAGES), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A refused request must fail the script, and a server must be given time to start.
PRELUDE = 'set -e; curl() { command curl -sS --fail-with-body --retry 60 --retry-delay 1 --retry-connrefused "$@"; }\n'


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name_of)
def test_the_examples_run(page, tmp_path):
    program("curl")
    blocks, port = BLOCK.findall(page.read_text("utf-8")), free_port()
    script = "".join(code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks)
    if "--encoder" in script:
        minilm_folder()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(PATH=path, JMLLC_PORT=str(port), no_proxy="localhost,127.0.0.1")
    command = ["bash", "-c", PRELUDE + script.replace("localhost:8000", f"localhost:{port}")]
    with running(*command, cwd=tmp_path, env=environment) as shell:
        assert shell.wait(300) == 0


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_hold(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target
