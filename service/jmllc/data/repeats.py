"""Combine lines that share an id: one for each tag, corrections, raters' opinions, or labels in a second file."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, among
from jmllc.data.columns import codes_of, converted
from jmllc.data.files import Map
from jmllc.data.labelled import LabelledSource, Merged, labels_apart
from jmllc.data.statements import Agreement, LabelCensus, Statements, voted
from jmllc.data.table import Chunk, Section, first_chunk
from jmllc.data.values import blank
from jmllc.errors import NOWHERE, Hint, InputError, Message, Place, WarningNote, listed, quoted, use
from jmllc.model import cells
from jmllc.model.reading import Repeated
from jmllc.model.schema import header_key, id_key, text_keys
from jmllc.model.words import word_count
from jmllc.options import spec_of

IDS_CONSULTED = 2000
PADDED = re.compile(r"0\d+")
_SCIENTIFIC = re.compile(r"\d([.,]\d{1,14})?[eE]\+\d\d")
_CUT = re.compile(r"\d{15}0+")  # A spreadsheet keeps 15 digits.
EXPORT_AGAIN = "export it again without a spreadsheet, or with that column as text"

_RATER = re.compile(
    r"(rater|annotator|worker|coder|labell?er|tagger|reviewer|judge|voter|assessor"
    r"|(completed|annotated|labell?ed|tagged|rated|coded) ?by) ?(id|name|email)?"
)
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|key|no|nr|number))$|[a-z]I[Dd]$")
_CANCELLED = ("was cancelled", "cancelled", "skipped")
_OVERRULING = ("ground truth",)
_STATUSES = {"submitted": True} | dict.fromkeys(("cancelled", "skipped", "pending", "discarded", "draft"), False)
COLUMNS_CONSULTED = 50
BY_MAJORITY = use("to go by the majority for each label", repeated="vote")

IDS_COMPARED = 500
COLUMNS_COMPARED = 50
MEANINGS_OF_A_REPEAT = (
    use("if each line adds a tag", repeated="merge"),
    use("if a later line corrects an earlier one", repeated="last"),
    use("if each is a rater's opinion", repeated="vote"),
    use(repeated="keep"),
)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


# Ids that a spreadsheet took for numbers, and that therefore no longer say which lines are one row.


def _ids(source: LabelledSource, chunk: Chunk) -> list[str]:
    return list(filter(None, converted(chunk, source.id_column, id_key, object))) if source.id_column else []


def _first_ids(source: LabelledSource) -> list[str]:
    return _ids(source, first_chunk(source.tables).head(IDS_CONSULTED))


def _rounded_example(ids: list[str]) -> str | None:
    long = [one for one in ids if len(one) > 15 and one.isdigit()]
    if len(set(long)) < len(long) and len(set(long)) > 1 and all(map(_CUT.fullmatch, long)):
        return long[0]
    return next(filter(_SCIENTIFIC.fullmatch, ids), None)


def rounded_ids(sources: list[LabelledSource]) -> WarningNote | None:
    """Return a warning if the ids have lost their last digits, and refuse if rows would be matched by them."""
    for source in sources:
        if example := _rounded_example(_first_ids(source)):
            cause = (
                f"A spreadsheet has rounded the ids in {quoted(source.id_column)} of {source.name}, as in {example}."
            )
            hints = EXPORT_AGAIN, _dropping_ids(source, "to go without ids")
            if len(sources) > 1 or source.repeated not in (None, "keep"):
                raise InputError(f"{cause} Different rows would be taken for one.", *hints)
            return WarningNote(f"{cause} Each line is kept as a row of its own.", *hints)
    return None


def _dropping_ids(source: LabelledSource, when: str) -> Hint:
    return use(when, id="", ignore=spec_of([source.id_column or ""]))


def check_padding(sources: list[LabelledSource]) -> None:
    """Refuse files whose ids match only without their leading zeros. One file may well have both 007 and 7."""
    if len(sources) == 1 or not any(PADDED.fullmatch(one) for source in sources for one in _first_ids(source)):
        return
    exact: set[str] = set()
    by_number: dict[str, tuple[str, str]] = {}  # each id and its file, by the id without leading zeros
    for source in sources:
        ids = sorted({one for chunk, _ in source.chunks() for one in _ids(source, chunk) if one.isdigit()} - exact)
        if later := next((one for one in ids if one.lstrip("0") in by_number), None):
            earlier, file = by_number[later.lstrip("0")]
            raise InputError(
                f"the ids {earlier} of {file} and {later} of {source.name} differ only by leading zeros, "
                "which a spreadsheet drops.",
                "write them alike if they are one row",
                _dropping_ids(source, "if they are different rows"),
            )
        exact.update(ids)
        by_number |= {one.lstrip("0"): (one, source.name) for one in ids}


# A file with a line for each person's opinion of a row.


def _named(chunk: Chunk, headers: tuple[str, ...]) -> list[str]:
    return [name for name in chunk.columns if header_key(name) in headers]


def _rater_column(chunk: Chunk) -> str | None:
    return next((name for name in chunk.columns if _RATER.fullmatch(header_key(name))), None)


def _status_columns(chunk: Chunk) -> list[str]:
    """Return the columns that hold the status of an opinion, as opposed to that of a ticket."""
    values = {
        name: {cells.string(cell).casefold() for cell in chunk.column(name).unique().to_pylist()}
        for name in _named(chunk, ("status",))
    }
    return [name for name, found in values.items() if "submitted" in found and found <= _STATUSES.keys()]


def ballots(chunk: Chunk) -> Array:
    """Return an (n, 2) array of each line's rater and rank.

    The rater is a hash, or 0 if there is none. The rank is 0 if the line does not count, 2 for ground truth, and
    otherwise 1.
    """
    rater = _rater_column(chunk)
    ranks = np.ones(len(chunk), int)
    for name in _named(chunk, _OVERRULING):
        ranks[converted(chunk, name, cells.boolean, float) == 1] = 2
    for name in _named(chunk, _CANCELLED):
        ranks[converted(chunk, name, cells.boolean, float) == 1] = 0
    for name in _status_columns(chunk):
        ranks *= converted(chunk, name, lambda cell: _STATUSES[cells.string(cell).casefold()], int)
    raters = _hashes(chunk, rater) if rater else np.zeros(len(chunk), np.uint64)
    return np.column_stack([raters, ranks.astype(np.uint64)])


def _has_several_raters(chunk: Chunk, key: str, rater: str) -> bool:
    """Return whether the values of the column `key` come again with other raters, and seldom with the same one."""
    keys = codes_of(chunk.column(key)).astype(np.int64)
    pairs = len(np.unique(keys * len(chunk) + codes_of(chunk.column(rater))))
    return bool(pairs >= 1.2 * (keys.max() + 1) and pairs >= len(chunk) / 2 and keys.max() >= 9)


def _rated_column(chunk: Chunk, rater: str, keys: list[str], texts: list[str]) -> str | None:
    """Return the key that best tells which lines are of one row: an id before a text, and then the finest."""
    repeating = [name for name in keys if _has_several_raters(chunk, name, rater)]
    if texts and set(texts).isdisjoint(repeating):  # a customer's id has several raters too, but over different texts
        return None
    return max(repeating, key=lambda name: (name not in texts, len(chunk.column(name).unique())), default=None)


@dataclass(frozen=True)
class Raters:
    """The columns of a file that has a line for each rater's opinion of a row."""

    columns: list[str]  # that describe an opinion; the rater's comes first, if there is one
    id_column: str | None

    @classmethod
    def of(cls, chunk: Chunk, names: list[str], id_column: str | None, repeated: Repeated | None) -> Self | None:
        """Return the raters' columns, or None unless lines seem to be opinions or the user asks for a vote.

        `names` are the columns that hold no labels.
        """
        rater = _rater_column(chunk)
        found = rater, *_named(chunk, _CANCELLED + _OVERRULING), *_status_columns(chunk)
        columns = [name for name in found if name in names]
        key = None
        texts: list[str] = []
        if rater and rater in names and repeated in (None, "vote"):
            others = [name for name in names if name in chunk.columns and name != rater][:COLUMNS_CONSULTED]
            texts = [name for name in others if word_count(str(chunk.column(name)[0])) >= 4]
            keys = [id_column] if id_column and id_column in others else [*filter(_ID.search, others), *texts]
            key = _rated_column(chunk, rater, keys, [] if id_column else texts)
        if not key and repeated != "vote":
            return None
        return cls(columns, None if key in texts else key)


# Find and merge the lines of each row.


def _hashes(chunk: Chunk, name: str) -> Array:
    """Return a 64-bit hash of each cell of a column, or 0 for an empty cell."""
    texts = converted(chunk, name, id_key, object)
    return np.asarray(text_keys(texts) * (texts != ""))


def _line_keys(source: LabelledSource, content: list[str], section: Section) -> tuple[Array, Array, Array]:
    """Return each line's key and position, and how many of its cells are filled in.

    Without an id, a row is known by its content. Where each line adds a tag or a variant, a row's later lines may leave
    its other cells blank, even the id.
    """
    continues = source.repeated == "merge" and source.has_features and bool(content)
    parts = [(np.zeros(0, np.uint64), np.zeros(0, int), np.zeros(0, int))]
    for chunk, places in section.chunks():
        key = np.zeros(len(chunk), np.uint64)
        filled = np.full(len(chunk), 0 if continues else 1)
        for name in [source.id_column] if source.id_column else [source.columns[name] for name in content]:
            key = key * _MIXER + _hashes(chunk, name)
        for at, name in enumerate(content if continues else ()):
            if at >= COLUMNS_COMPARED and filled.all():
                break
            filled += ~blank(chunk.column(source.columns[name])) & ((filled == 0) | (at < COLUMNS_COMPARED))
        parts.append((key, places, filled))
    keys, positions, filled = map(np.concatenate, zip(*parts, strict=True))
    # A blank line takes the key of the nearest line above that is not blank.
    own_lines = np.where((filled > 0) | (keys != 0), np.arange(len(keys)), 0)
    return keys[np.maximum.accumulate(own_lines)], positions, filled


@dataclass
class Repeats:
    """The sources with their repeated rows resolved, and the notes and warnings for the user."""

    sources: list[LabelledSource]
    varying: list[str] = field(default_factory=list)  # columns that describe a line, and not its row
    notes: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    agreement: Agreement = field(default_factory=Agreement)


@dataclass(frozen=True)
class _Shared:
    """The lines whose key others have too, in the order of the files."""

    positions: Array
    owners: Array  # the keys, numbered
    sources: Array
    with_features: Array
    modes: Array  # what a repeat means in the line's source
    fullest: Array  # whether the line has features, and as many cells as any of its row in that source

    def counts(self, marked: Array) -> Array:
        """Return, for each line, the number of marked lines that have its key."""
        return np.asarray(np.bincount(self.owners, marked)[self.owners])


def _shared(sources: list[LabelledSource], content: list[str], map: Map) -> _Shared:
    """Find the lines that may have to be merged: those that share a key, that vote, or that only give labels."""
    parts = [
        (*found, np.full(len(found[0]), at, np.int32))
        for at, source in enumerate(sources)
        for found in map(partial(_line_keys, source, content), source.sections)
    ]
    keys, positions, filled, numbers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
    with_features = np.array([source.has_features for source in sources])
    modes = np.array([source.repeated or "keep" for source in sources])
    voting = (modes == "vote")[numbers]  # a lone opinion may not count
    shared = (((counts[owners] > 1) | voting) & (keys != 0)) | ~with_features[numbers]
    _, owners = np.unique(keys[shared], return_inverse=True)
    numbers, filled = numbers[shared], filled[shared]
    most = np.ones((owners.max(initial=-1) + 1, len(sources)), int)
    np.maximum.at(most, (owners, numbers), filled)
    fullest = with_features[numbers] & (filled == most[owners, numbers])
    return _Shared(positions[shared], owners, numbers, with_features[numbers], modes[numbers], fullest)


def _compared(sources: list[LabelledSource], shared: _Shared, content: list[str]) -> tuple[Array, Place]:
    """Return an (ids, columns) mask of where the lines of some repeated ids differ, and the first repeat's place."""
    repeated = shared.fullest & (shared.counts(shared.fullest) > 1)
    chosen = repeated & np.isin(shared.owners, np.unique(shared.owners[repeated])[:IDS_COMPARED])
    if not chosen.any():
        return np.zeros((0, len(content)), bool), NOWHERE
    parts, places = [], []
    wanted = shared.positions[chosen]
    for source in (source for source in sources if source.has_features):
        for chunk, positions in source.chunks():
            some = chunk.take(np.flatnonzero(among(positions, wanted)))
            columns = [_hashes(some, source.columns[name]) for name in content]
            parts.append(np.array(columns, np.uint64).reshape(len(content), len(some)).T)
            places += [some.place(row) for row in range(len(some))]
    _, first, owners = np.unique(shared.owners[chosen], return_index=True, return_inverse=True)
    hashes = np.vstack(parts)
    differs = np.zeros((len(first), len(content)), bool)
    np.logical_or.at(differs, owners, hashes != hashes[first[owners]])
    return differs, places[int(np.argmax(first[owners] != np.arange(len(owners))))]


def _by_majority(
    said: Statements, ballots_of: Array, raters: Array, ranks: Array, apart: set[str]
) -> tuple[Statements, Agreement]:
    """Replace the lines that have the same number in `ballots_of` by their majority, and return the agreement too.

    One rater's lines are one opinion, and only the lines of the highest rank count.
    """
    _, first_lines, ballots_of = np.unique(ballots_of, return_index=True, return_inverse=True)
    highest = np.ones(len(first_lines), int)
    np.maximum.at(highest, ballots_of, ranks)
    raters = np.where(raters == 0, np.arange(len(raters), dtype=np.uint64), raters)
    _, first, opinions = np.unique(
        raters * _MIXER + ballots_of.astype(np.uint64), return_index=True, return_inverse=True
    )
    counted = said.only(ranks == highest[ballots_of]).combined(opinions, np.zeros(len(said), int), apart)
    majority, agreement = voted(counted, ballots_of[first], len(highest), apart)
    # The result stands on a ballot's first line, and its others say nothing.
    return Statements.silent(len(said)).replacing(first_lines, majority), agreement


def _merged(result: Repeats, shared: _Shared) -> Merged:
    """Return the rows that the shared lines make, and warn in `result` of lines of labels that have no row."""
    sources = result.sources
    parts = []
    votes: list[Array] = []
    censuses = [LabelCensus() for _ in sources]
    for source, census in zip(sources, censuses, strict=True):
        for lines in source.lines(census):
            wanted = np.flatnonzero(among(lines.positions, shared.positions))
            parts.append(lines.said.take(wanted))
            if source.repeated != "vote":
                votes.append(np.ones((len(wanted), 2), np.uint64))
            else:  # Rows whose labels are in a second file give no opinion themselves.
                votes.append(ballots(lines.chunk)[wanted] * bool(source.reader.columns))
        census.check()
    said = Statements.joined(parts)
    modes = shared.modes
    # Where a blank means that nobody has tagged a row yet, a later export's blank takes no tags away.
    waits = np.array([one.drops_unlabelled and not one.reader.is_to_fill_in for one in sources])
    waits[0] = False
    said = said.only(~(waits[shared.sources] & shared.with_features & (modes == "keep") & (said.tag_counts == 0)))
    apart = set(labels_apart(sources, censuses, said.flagged))
    if "vote" in modes:  # over all the files that vote, since each rater may have one
        ballots_of = np.where(modes == "vote", shared.owners, -1 - np.arange(len(modes)))
        raters, ranks = np.vstack(votes).T
        said, result.agreement = _by_majority(said, ballots_of, raters, ranks.astype(int), apart)
    # A row takes its features from its host: the last of its fullest lines, or else its last line with features.
    may_host = np.flatnonzero(shared.fullest | (shared.with_features & (shared.counts(shared.fullest) == 0)))
    last = np.full(shared.owners.max() + 1, -1)
    np.maximum.at(last, shared.owners[may_host], may_host)
    hosts = last[shared.owners]
    own_row = shared.with_features & (modes == "keep") & (shared.sources == shared.sources[hosts])
    used = np.flatnonzero((hosts >= 0) & (~own_row | (hosts == np.arange(len(hosts)))))
    for at, source in enumerate(sources):
        own = shared.sources == at
        count = len(np.unique(shared.owners[own & (hosts < 0)]))
        if count and hosts[own].max() < 0:
            cause = f"no id in {quoted(source.id_column)} of {source.name} is among those of {sources[0].name}."
            raise InputError(cause, notes=source.tables[0].notes)
        if count:
            result.warnings.append(
                WarningNote(f"Left out {count:,} ids of {source.name}, which no row with features has.")
            )
    # The lines of a source that merges count as simultaneous, so that none overrides another.
    turns = np.where(modes == "merge", np.searchsorted(shared.sources, shared.sources), np.arange(len(modes)))
    rows, owners = np.unique(hosts[used], return_inverse=True)
    combined = said.take(used).combined(owners, turns[used], apart)
    return Merged(shared.positions[used], shared.positions[rows], combined)


def _report(result: Repeats, shared: _Shared) -> None:
    """Add notes and warnings to `result` on how many lines of each source repeat an earlier row."""
    name = quoted(result.sources[0].id_column)
    for at, source in enumerate(result.sources):
        own = shared.owners[shared.sources == at]
        repeats = len(own) - len(np.unique(own))
        if repeats and source.repeated is None:
            cause = f"{repeats:,} lines of {source.name} repeat an id in {name}, and are taken as separate rows."
            result.warnings.append(WarningNote(cause, *MEANINGS_OF_A_REPEAT))
        elif repeats and source.repeated != "keep" and source.has_features:
            result.notes.append(f"Combined {repeats:,} lines of {source.name} with an earlier line of their row.")
        if source.repeated != "vote" and (known := len(np.intersect1d(own, shared.owners[shared.sources < at]))):
            verb = "replaces" if source.has_features and source.reader.lists else "labels"
            result.notes.append(f"{source.name} {verb} {known:,} earlier rows.")


def resolve_repeats(sources: list[LabelledSource], content: list[str], id_is_sure: bool, map: Map = map) -> Repeats:
    """Find the lines that belong to one row, and merge them as each source's `repeated` says.

    `content` is the columns that may become features. If the lines of a merely guessed id differ in them, all the lines
    are kept, with a warning.
    """
    first = sources[0]
    result = Repeats(sources)
    if not first.id_column and first.repeated in (None, "keep"):
        return result
    check_padding(sources)
    if first.id_column and (warning := rounded_ids(sources)):
        return Repeats(sources, warnings=[warning])
    shared = _shared(sources, content, map)
    if not len(shared.positions):
        return result
    if first.repeated == "vote" and not first.id_column and shared.owners.max() + 1 == len(shared.owners):
        hint = use("to say which are one row", id=None)
        result.warnings.append(WarningNote("No two lines have the same features, so each is a row of its own.", hint))
    compared = content[:COLUMNS_COMPARED] if first.id_column else []
    differs, place = _compared(sources, shared, compared)
    relied_on = id_is_sure or first.repeated or not all(source.has_features for source in sources)
    are_unlike = len(differs) >= 3 and differs.size and differs.mean() > 0.5
    if are_unlike and id_is_sure and len(sources) > 1 and not first.repeated:
        cause = f"rows with one id in {quoted(first.id_column)} differ in most of their cells."
        result.warnings.append(WarningNote(cause, _dropping_ids(first, "if each file numbers them anew"), place=place))
    if are_unlike and not relied_on:
        name = first.id_column
        hints = (
            use("if a later row corrects an earlier one", id=name, repeated="last"),
            use("if it is no id", ignore=name),
        )
        cause = f"the id in {quoted(name)} repeats, but such rows differ, so all are kept."
        result.warnings.append(WarningNote(cause, *hints, place=place))
        return result
    _report(result, shared)
    if len(sources) == 1 and first.repeated in (None, "keep"):
        return result
    if (first.repeated in ("merge", "vote") or first.reader.asks) and len(differs):
        shares = dict(zip(compared, differs.mean(axis=0).tolist(), strict=True))
        result.varying = [column for column, share in shares.items() if share > 0.5]
        if odd := [column for column, share in shares.items() if 0 < share <= 0.5]:
            cause = f"Some lines with one id differ in {listed(odd)}. The last line's values are used."
            result.warnings.append(WarningNote(cause))
    merged = _merged(result, shared)
    result.sources = [replace(source, merged=merged) for source in sources]
    return result
