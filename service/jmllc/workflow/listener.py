"""What a job says while it runs. This listener is silent, and the command line has one that prints."""

from contextlib import AbstractContextManager, nullcontext

from jmllc.model.inputs.schema import Schema
from jmllc.training.options import Progress, silent


class Listener:
    def progress(self) -> AbstractContextManager[Progress]:
        """Where to report the stages of a long step."""
        return nullcontext(silent)

    def note(self, text: str) -> None:
        """Something that the job decided for the user."""

    def columns(self, schema: Schema) -> None:
        """The features that were found, before the fit begins."""
