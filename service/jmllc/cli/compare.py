"""jmllc compare"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jmllc.cli.console import Printing, say_json
from jmllc.cli.flags import JsonOption
from jmllc.cli.judgements import show_comparison, show_disagreement
from jmllc.errors import InputError
from jmllc.problems import use
from jmllc.store.options import DEFAULT_STORE, StoreOption
from jmllc.store.versions import load_named
from jmllc.workflow.options import Comparison, database_option


def compare(
    old: Annotated[str, Argument(help="A version such as v1, or the path of a model or of another store.")],
    new: Annotated[str, Argument(help="The model to set against it.")],
    data: Annotated[Path, Argument(help="Rows that neither model was trained on, tagged or not, or the word `queue`.")],
    options: Comparison,
    feedback: Annotated[str | None, database_option("For `queue`: whose waiting rows to use.")] = None,
    json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Set two models against each other on a labelled file. On untagged rows, say where they disagree."""
    from jmllc.workflow.judging.compare import tagged_or_not
    from jmllc.workflow.judging.disagreement import on_queue

    before, after = load_named(old, store), load_named(new, store)
    if data != Path("queue") or data.exists():
        result = tagged_or_not(before, after, data, options, Printing())
    elif feedback:
        result = on_queue(before, after, feedback, options)
    else:
        raise InputError("say which queue.", use(feedback=None))
    (say_json if json else show_disagreement if "disagreement" in result else show_comparison)(result)
