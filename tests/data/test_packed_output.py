"""An output file is what its name says, or there is one clear error."""

import bz2
import gzip
import io
import lzma
import resource
import subprocess
import zipfile
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest

from tests.support import JMLLC, cli

UNPACK = {
    "gz": gzip.decompress,
    "GZIP": gzip.decompress,
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zst": lambda packed: pa.CompressedInputStream(pa.BufferReader(packed), "zstd").read(),
    "zip": lambda packed: zipfile.ZipFile(io.BytesIO(packed)).read(zipfile.ZipFile(io.BytesIO(packed)).infolist()[0]),
}
READ = {
    "csv": pd.read_csv,
    "xlsx": partial(pd.read_excel, engine="openpyxl"),
    "parquet": pd.read_parquet,
    "jsonl": lambda file: pd.read_json(file, lines=True),
}


@pytest.mark.parametrize("packing", UNPACK)
@pytest.mark.parametrize("format", READ)
def test_every_format_in_every_packing(format, packing, pumps, pump_store, tmp_path):
    path = tmp_path / f"out.{format}.{packing}"
    cli("predict", pumps, "--store", pump_store, "--keep", "*", "--fields", "unfamiliar", "-o", path)
    found = READ[format](io.BytesIO(UNPACK[packing](path.read_bytes())))
    assert found["reading"].tolist() == pd.read_csv(pumps)["reading"].tolist()
    assert "Tagged 400 rows" in cli("predict", path, "--store", pump_store).err


def test_the_other_commands_pack_too(pumps, pump_store, tmp_path):
    cli("evaluate", pumps, "--store", pump_store, "--errors", tmp_path / "errors.csv.bz2")
    cli("next", pumps, "--store", tmp_path / "none", "--ignore", "faults", "-n", 3, "-o", tmp_path / "sheet.zip")
    assert "missed" in pd.read_csv(tmp_path / "errors.csv.bz2")
    assert zipfile.ZipFile(tmp_path / "sheet.zip").namelist() == ["sheet.csv"]


@pytest.mark.parametrize("name", ["out.csv.tar.gz", "out.tgz", "out.csv.7z", "out.csv.lz4"])
def test_an_archive_that_cannot_be_written_is_refused(name, pumps, pump_store, tmp_path):
    assert ".gz, .bz2" in cli("predict", pumps, "--store", pump_store, "-o", tmp_path / name, code=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.csv.zst"])
def test_a_write_that_fails_is_one_line_and_leaves_the_old_file(name, pumps, pump_store, tmp_path):
    (tmp_path / name).write_text("old")
    done = subprocess.run(
        [*JMLLC, "predict", pumps, "--store", pump_store, "-o", tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (2, f"error: cannot write {tmp_path / name}: File too large\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
