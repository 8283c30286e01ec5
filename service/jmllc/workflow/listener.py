"""What a job says while it runs. This listener is silent. The command line and Python each have their own."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from jmllc.model.inputs.schema import Schema
from jmllc.problems import Message, Problem
from jmllc.training.options import Progress, silent


class StoreNote(Problem):
    """A note about the store itself, which the trainer passes on although it keeps a round's other notes back."""


class Listener:
    def progress(self) -> AbstractContextManager[Progress]:
        """Where to report the stages of a long step."""
        return nullcontext(silent)

    def note(self, message: Message) -> None:
        """Something that the job decided for the user."""

    def warn(self, message: Message) -> None:
        """Something that the user should look into."""

    def tell(self, notes: Iterable[Message] = (), warnings: Iterable[Message] = ()) -> None:
        for note in notes:
            self.note(note)
        for warning in warnings:
            self.warn(warning)

    def columns(self, schema: Schema) -> None:
        """The features that were found, before the fit begins."""
