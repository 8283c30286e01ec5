"""A table in a request's body, read as `jmllc predict` reads a file."""

from email.message import Message

from jmllc.api.decoding.instances import Instances
from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.errors import InputError
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model


def from_csv(body: bytes, model: Model, most_rows: int, content_type: str) -> Instances:
    # Imported here, so that a service that is only sent JSON never loads Arrow.
    from jmllc.data.files import File
    from jmllc.data.later_data import ModelInput, open_for
    from jmllc.data.survey import sections_of

    header = Message()
    header["Content-Type"] = content_type
    parts, ids = [], []
    try:
        dialect = Dialect("csv", header.get_content_charset())
        source = ModelInput.of(model, [open_for(model, File("the body", body), dialect)])
        for chunk, positions in sections_of(source.tables)[0].chunks():
            if positions[-1] >= most_rows:
                raise too_many_rows(most_rows)
            parts.append(source.reader.read(chunk))
            ids += source.ids(chunk) or []
    except InputError as error:
        problem = getattr(error, "discreet", str(error)).replace("--encoding ", "Content-Type: text/csv; charset=")
        raise RefusalError(422, "csv_invalid", problem) from None
    if not parts:
        raise RefusalError(422, "empty_instances", "The CSV has a header but no rows.")
    return Instances(Rows.joined(parts), ids or None)
