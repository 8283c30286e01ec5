"""Write results whole or not at all."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import orjson

from jmllc.errors import InputError
from jmllc.model.csv_output import prediction_header, prediction_lines
from jmllc.model.model import Model

OutputFormat = Literal["csv", "jsonl", "parquet"]
Records = list[dict[str, Any]]
ROW_GROUP_CELLS = 2**20


@contextmanager
def whole_file(path: Path | None, *inputs: Path | None) -> Iterator[IO[bytes]]:
    """A file that reaches `path`, or else stdout, only if no error interrupts it."""
    if path and any(other and path.resolve() == other.resolve() for other in inputs):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
    renames = path is not None and (path.is_file() or not path.exists())
    try:
        if path and path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        with tempfile.TemporaryDirectory(
            prefix=".jmllc-", dir=path.resolve().parent if path and renames else None
        ) as folder:
            draft = Path(folder, "draft")
            with gzip.open(draft, "wb", 6) if path and path.suffix == ".gz" else draft.open("wb") as file:
                yield file  # type: ignore[misc]
            if path and renames:
                draft.replace(path.resolve())
                return
            with ExitStack() as stack:
                target = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
                shutil.copyfileobj(stack.enter_context(draft.open("rb")), target)
                target.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path or 'the output'}: {error.strerror}") from None


def write_predictions(
    file: IO[bytes], format: OutputFormat, model: Model, with_ids: bool, pieces: Iterable[Records]
) -> None:
    if format == "parquet":
        _write_parquet(file, model, with_ids, pieces)
    elif format == "csv":
        file.write(prediction_header(model, with_ids))
        file.writelines(prediction_lines(records, with_ids) for records in pieces)
    else:
        file.writelines(orjson.dumps(record) + b"\n" for records in pieces for record in records)


def _write_parquet(file: IO[bytes], model: Model, with_ids: bool, pieces: Iterable[Records]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from jmllc.model.inputs.cells import string

    lists = {"labels": pa.string(), "vector": pa.int8(), "scores": pa.float64(), "probabilities": pa.float64()}
    # Ids are strings, since a later chunk may hold one that is not a number.
    columns = ({"id": pa.string()} if with_ids else {}) | {name: pa.list_(kind) for name, kind in lists.items()}
    about = {"model_version": model.version, "label_names": orjson.dumps(model.label_names)}
    schema, waiting = pa.schema(columns | {"unfamiliar": pa.bool_()}, about), []
    with pq.ParquetWriter(file, schema) as writer:
        for records in pieces:
            rows = [record | {"id": string(record["id"])} if "id" in record else record for record in records]
            waiting.append(pa.Table.from_pylist(rows, schema))
            if sum(map(len, waiting)) * len(model.label_names) >= ROW_GROUP_CELLS:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
