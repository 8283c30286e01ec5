"""Install jmllc's dependencies in the image, or those of the comma-separated extras that are named.

They are installed apart from jmllc itself, so that a change to its code does not install them again.
"""

import compileall
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

SOURCE = Path(__file__).parent
PACKAGES = Path(sysconfig.get_path("purelib"))
EXTRAS = ("dask", "embeddings", "postgres")
# jmllc loads none of these. pyarrow works without its remote file systems, and ONNX Runtime without its C library.
UNUSED = (
    "*/**/tests",
    "onnx/backend/test",
    "onnxruntime/capi/libonnxruntime.so*",
    "pyarrow/include",
    "pyarrow/*azure*.so*",
    "pyarrow/*flight*.so*",
    "pyarrow/*gcs*.so*",
    "pyarrow/*s3*.so*",
)


def requirements(extras: str | None = None) -> list[str]:
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    if extras is None:
        return project["dependencies"]
    names = extras.replace(",", " ").split()
    if unknown := [name for name in names if name not in EXTRAS]:
        sys.exit(f"EXTRAS has {', '.join(unknown)}. The image's extras are {', '.join(EXTRAS)}.")
    return [requirement for name in names for requirement in project["optional-dependencies"][name]]


def install(wanted: list[str]) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    subprocess.run([*pip, "--constraint", SOURCE / "constraints.txt", *wanted], check=True)
    for pattern in UNUSED:
        for path in sorted(PACKAGES.glob(pattern), reverse=True):  # a folder's contents come before it
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    # Containers cannot write bytecode. pip would compile it on one core, and for the unused files too.
    compileall.compile_dir(PACKAGES, quiet=2, workers=0)


if __name__ == "__main__" and (wanted := requirements(*sys.argv[1:])):
    install(wanted)
