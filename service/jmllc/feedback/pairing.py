"""A database and its store know each other, so that no work goes to the wrong database, or to the wrong model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jmllc.errors import StoreError, use
from jmllc.feedback.corrections import MismatchError
from jmllc.feedback.database import Database, Snapshot
from jmllc.store.versions import OLDER, Store, read_database, write_database

ANY_STORE = ""  # owns a database that was filled for an empty, read-only store, which can have no identity yet


class StoreDatabase(Database):
    """A database that refuses to be used with any store but its own. The two are paired once it holds anything.

    Args:
        address: The path of a SQLite file, or a PostgreSQL URL.
        store: The store that it is to be used with.
        patience: The seconds to wait for another writer.
        is_by_name: Whether the address follows from the store's name, which an earlier store may have had.
        may_replace: Whether the store may have had another database.
        may_take_over: Whether, beyond that, the database may have had another store.
    """

    def __init__(
        self,
        address: str,
        store: Store,
        patience: float = 30,
        *,
        is_by_name: bool = False,
        may_replace: bool = False,
        may_take_over: bool = False,
    ) -> None:
        super().__init__(address, patience)
        self.store, self.is_by_name = store, is_by_name
        self.may_replace, self.may_take_over = may_replace or may_take_over, may_take_over
        self._store_identity: str | None = None
        self._is_paired = False

    def _known_identities(self) -> set[str]:
        """Return those of the store's database, and of the one that its current model learned from."""
        card = self.store.card(current) if (current := self.store.current()) else None
        learned = card["data"].get("feedback", {}).get("database") if card else None
        return set(filter(None, [read_database(self.store.root).identity, learned]))

    def check_store(self) -> None:
        """Refuse this database, without making it, if the store has another."""
        if self.may_replace or not (known := self._known_identities()):
            return
        if not (is_absent := self.backend.is_absent()):
            with super().snapshot() as snapshot:
                if snapshot.note("identity") in known:
                    return
        own = read_database(self.store.root).address
        where = f" It was at {own}." if own else ""
        raise MismatchError(
            f"{self.store.root} has a database of corrections, "
            f"and {self.backend.name} {'does not exist' if is_absent else 'is another'}.{where}",
            use("with the store's database, restored if it is lost", feedback=None),
            use("to go on without its corrections", other_feedback=True),
        )

    def _check_owner(self, snapshot: Snapshot) -> None:
        if self._is_paired or self.may_take_over or not snapshot.is_used():
            return
        owner, own = snapshot.note("store"), self.store.identity()
        if owner is None:  # An earlier release filled it. If it goes by a name, it cannot be a newer store's.
            is_inside = Path(self.backend.address).is_relative_to(self.store.root.absolute())
            is_own = not self.is_by_name or is_inside or (own or "").startswith(OLDER)
        else:
            is_own = owner in (own, ANY_STORE)
        if not is_own and snapshot.note("identity") not in self._known_identities():
            raise MismatchError(
                f"{self.backend.name} holds the rows of another store than {self.store.root}.",
                "move or delete that database" if self.is_by_name else use("with that store", store=None),
                use("to give its rows to this store", other_feedback=True),
            )

    def prepare(self) -> None:
        """Make the database if the store has none. All is checked again if the store's folder has been replaced."""
        if not self._prepared or self.store.identity() != self._store_identity:
            self._prepared = self._is_paired = False
            if self.store.identity() is None and self.store.root.is_dir():
                with suppress(StoreError), self.store.writing():  # which gives it an identity
                    pass
            self._store_identity = self.store.identity()
            self.check_store()
        super().prepare()

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Read, unless the database belongs to another store."""
        with super().snapshot() as snapshot:
            self._check_owner(snapshot)
            yield snapshot

    @contextmanager
    def writing(self, deadline: float = math.inf) -> Iterator[Snapshot]:
        """Write, unless the database belongs to another store, and pair the two if they are not paired yet."""
        identity = None
        with super().writing(deadline) as snapshot:
            self._check_owner(snapshot)
            yield snapshot
            if not self._is_paired and (self.may_replace or snapshot.is_used()):
                snapshot.set_note("store", self.store.identity() or ANY_STORE)
                identity = snapshot.note("identity")
        if identity:
            self._is_paired = True
            with suppress(OSError):  # A service may have the store read-only. The next training records it.
                write_database(self.store.root, self.backend.address, identity)
