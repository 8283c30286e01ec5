"""The schemas of requests and responses. They only document the routes, which read and write bytes themselves.

A field's docstring is its description. This module is imported when /openapi.json is first asked for, not at start-up.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from jmllc.model.predictor import CorrelationKind
from jmllc.model.schema import FeatureType
from jmllc.server.responses import JsonObject

Scalar = float | str | bool | None
Row = JsonObject | list[Scalar | list[Scalar]] | str


class Document(BaseModel):
    """A JSON object."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True, protected_namespaces=(), extra="allow")


class Prediction(Document):
    """The labels, scores and probabilities of one row."""

    id: Scalar = None
    """The row's id column, if it was sent."""
    row: JsonObject | None = None
    """With `keep`: those cells of a table's row, as written."""
    instance: JsonObject | None = None
    """With `echo`: a table's row, as it was read."""
    labels: list[str]
    """Likeliest first. Applications should read this."""
    accepted: list[str] | None = None
    """With `precision`: the labels that are safe to apply unseen."""
    needs_review: bool | None = None
    """With `precision`: whether a person should check the row."""
    vector: list[Literal[-1, 1]]
    """sign(f(x)), whatever the options."""
    scores: list[float]
    """f(x)."""
    probabilities: list[float]
    model_version: str | None = None
    """Only if `fields` names it."""
    unfamiliar: bool | None
    """Whether the row is unlike any in training; null if unknowable."""


class Versioned(Document):
    """An object that names the model version that it comes from."""

    model_version: str


class Predictions(Versioned):
    """A prediction for each row, in the order of the request."""

    label_names: list[str]
    predictions: list[Prediction]
    correlations: list[list[float]] | None = None


class Stored(Versioned):
    """Confirmation that corrections were stored."""

    stored: int
    """The rows of the request, all of which are now on disk."""


class CheckedTags(Document):
    """How many of the model's tags people confirmed and removed."""

    confirmed: int
    removed: int


class CheckedLabel(CheckedTags):
    """How often people confirmed, removed and added one label."""

    label: str
    added: int


class CheckedAccepted(CheckedTags):
    """How many of the tags accepted at one precision people confirmed and removed."""

    precision: float
    """The promised precision at which these tags were accepted."""


class CheckedVersion(Versioned):
    """How one model version's predictions compare with people's corrections."""

    model_id: str
    rows: int
    overruled: int
    """The rows with a tag removed or added."""
    trained_on: int
    """More rows, which are left out because this version had learned them."""
    labels: list[CheckedLabel]
    accepted: list[CheckedAccepted]


class Source(Document):
    """The figures for one sender of corrections."""

    source: str | None
    first: str
    last: str
    corrections: int
    rows: int
    agreement: float | None
    """The serving model's micro-F1 against this source."""
    shared_rows: int
    """Its rows that another source has checked too."""
    disputed_rows: int
    """Those of them on which they differ."""


class Overruling(Document):
    """How often people overruled each model version, and how far each source agrees."""

    corrections: int
    rows: int
    new_labels: list[str]
    versions: list[CheckedVersion]
    sources: list[Source] = []


class Queued(Document):
    """The result of adding rows to the queue."""

    queued: int
    """The rows that were not there already, and now wait."""
    checked: int = 0
    """The rows whose tags were taken from the table."""
    warnings: list[str] = []
    preview: JsonObject | None = None
    """With `dry_run`: its rows, columns, tags and warnings."""


class QueueDescription(Document):
    """Which database holds the queue, and how its rows are read."""

    database: str
    """Its identity."""
    changes: int
    """It rises whenever the corrections or the catalogue change."""
    provisional: bool
    """Whether emptying the queue would let its rows be read another way."""
    texts: list[str] | None
    """The text features. Null until the first rows have come."""
    id_column: str | None
    columns: list[str]
    """The rows' own columns, by which counts can be grouped."""
    weak_columns: list[str]
    """Those that held weak labels."""
    lease_seconds: float
    files: list[str]
    """The names of the files that its rows came from."""
    encoder: dict[str, bool]
    """Whether it is `wanted`, `used` by the model, and `installed` here."""
    limits: dict[str, int]
    reading_options: list[JsonObject]


class QueuedRow(Document):
    """One row of the queue."""

    key: str
    instance: JsonObject
    """As /predict and /feedback take it."""
    row: JsonObject
    """Its own columns, as they came."""
    labels: list[str] = []
    """The model's suggestions or, in a checked row, the person's."""


class NextRow(QueuedRow):
    """A row that is handed out for checking, with the model's suggestions."""

    random: bool
    """Whether it was drawn at random, to check the promise."""
    accepted: list[str]
    needs_review: bool
    probabilities: list[float] = []
    """For `label_names`."""


class NextRows(Document):
    """The rows to check next, and the labels to choose from."""

    model_version: str | None
    label_names: list[str]
    offered: list[str]
    """The labels to choose from, with those that the model has not learned."""
    rows: list[NextRow]


class ListedRows(Document):
    """One page of the queue's rows, and whether more follow."""

    rows: list[QueuedRow]
    more: bool


class Count(Document):
    """How many of one group's rows have one label, with the bounds of a 95% interval."""

    label: str
    group: str | None
    rows: int
    count: int
    low: int
    high: int
    share: float


class Counts(Versioned):
    """The estimated count of each label, and the checked rows that it rests on."""

    rows: int
    checked_rows: int
    random_rows: int
    """The rows that were checked at random, and so correct the model."""
    random_rows_to_halve: int
    """About how many more would halve the intervals."""
    assumes: str
    counts: list[Count]
    warnings: list[str]


class Expected(Versioned):
    """How much of the queue a model version is expected to tag without review."""

    checked: int
    """The rows that had been checked when it was trained."""
    micro_f1: float | None = None
    """On the waiting rows. Earlier releases did not store it."""
    tags: float | None
    """The share of the waiting rows' tags that it is expected to accept."""
    rows: float | None
    """The share of those rows that need no review."""
    withheld: str | None
    """Why there are no figures."""


class RandomChecks(Document):
    """How many accepted tags were right, among the checked rows that were drawn at random."""

    rows: int
    true_tags: int
    accepted: int
    right: int
    precision: float | None
    interval: list[float] | None
    falls_short: bool
    history: list[dict[str, int]]
    """`accepted` and `right` so far, as rows were `checked`."""


class Trainer(Document):
    """The state of `jmllc learn`, and the result of its last round."""

    state: Literal["absent", "idle", "training"]
    outcome: Literal["promoted", "declined", "stored", "waiting", "failed"] | None
    """Its last round's."""
    version: str | None
    reason: str | None
    warnings: list[str]
    command: str | None
    """What starts it, where the service runs."""


class Progress(Document):
    """How many rows are checked, waiting and learned, and how well the model is doing."""

    checked: int
    waiting: int
    skipped: int
    learned: int
    """The checked rows whose latest corrections the serving model has seen."""
    model_version: str | None
    precision: float
    expected: Expected | None
    history: list[Expected]
    advice: Literal["too_early", "go_on", "levelled", "stuck"]
    """Whether more tagging helps."""
    lower_target: dict[str, float] | None
    """A `precision` at which far more `tags` are accepted."""
    random_checks: RandomChecks
    trainer: Trainer


class CatalogueEntry(Document):
    """One label, with its description, parents and old names."""

    label: str
    description: str | None = None
    parents: list[str] = []
    was: list[str] = []
    """Old names or globs. Naming a current label renames or merges it."""
    retired: bool = False


class Catalogue(Document):
    """A list of labels, with the revision of the catalogue."""

    revision: int | None = None
    catalogue: list[CatalogueEntry]
    rows: dict[str, int] | None = None
    """With `counts`."""
    unanswered: dict[str, int] | None = None
    """Likewise: the checked rows with no answer for each."""


class Effect(Document):
    """How far one feature or word moved a label's score."""

    feature: str
    word: str | None = None
    effect: float


class KnownEffect(Document):
    """How far one known label moved the explained label."""

    label: str
    known: bool
    effect: float
    """In log-odds."""


class ExplainedLabel(Document):
    """One label's score for a row, and what moved it most."""

    label: str
    predicted: bool
    score: float
    probability: float
    effects: list[Effect]
    known_effects: list[KnownEffect] | None = None
    """With `known`: the labels that moved this one."""


class SimilarRow(Document):
    """A training row that resembles the explained row."""

    id: Scalar = None
    row: int | None = None
    similarity: float
    labels: list[str] | None = None
    """Its labels in training."""


class SkippedText(Document):
    """How much was read and tried of a text that is explained only in part."""

    feature: str
    words: int
    """The distinct words that the model read."""
    tried: int
    """How many of them were taken out in turn."""
    characters: int
    read: int
    """How many of the characters the model read."""


class Explanation(Document):
    """The explained labels of one row, and similar training rows."""

    id: Scalar = None
    labels: list[ExplainedLabel]
    similar: list[SimilarRow] | None
    skipped: list[SkippedText] = []
    """The texts that are explained only in part."""
    no_known_word: bool = False
    """Whether the training rows had none of the words of its texts."""
    unfamiliar: bool | None


class Explanations(Versioned):
    """An explanation for each row, in the order of the request."""

    meaning: str
    explanations: list[Explanation]


class Correlations(Versioned):
    """A label × label matrix, with a description of what its entries mean."""

    kind: CorrelationKind
    description: str
    label_names: list[str]
    matrix: list[list[float | None]]


class Partner(Document):
    """Another label, and how it relates to the label that was asked about."""

    label: str
    value: float
    """matrix[partner][label]."""
    direction: Literal["raises", "lowers", "together", "apart", "none"]
    reverse: float | None = None
    """matrix[label][partner], for the learned kind."""


class Partners(Versioned):
    """The labels that relate to one label, strongest first."""

    kind: CorrelationKind
    description: str
    label: str
    partners: list[Partner]


class FeatureDescription(Document):
    """One input feature of the model."""

    name: str
    type: FeatureType
    required: bool
    typical: Scalar | list[Scalar]
    categories: list[str]
    width: int | None = None
    """The numbers in a vector."""
    separator: str | None = None
    """What joins a set's members or a text's words in a string."""


class ModelDescription(Versioned):
    """The served model's labels, features, limits and card."""

    model_id: str
    """Differs between models, even of one version name. Also in X-Model-ID."""
    label_names: list[str]
    thresholds: list[float]
    """The probability at which each label's vector entry becomes +1."""
    features: list[FeatureDescription]
    id_column: str | None
    passed_over: list[str]
    label_layout: JsonObject
    """The training file's `columns` of labels: its first list `column`, `separator` and `flags`."""
    example: JsonObject
    """A request made of typical values."""
    limits: dict[str, int]
    catalogue: list[JsonObject] = []
    """Each listed `label`, with its `description`, `parents`, `was` (old names) and `retired`."""
    supports: dict[str, bool] = {}
    """Whether the model takes `precision`, `overall` and `known`."""
    rules: JsonObject | None = None
    """The hierarchy and the exclusive groups that it obeys."""
    feedback: JsonObject | None
    """needs_key and label_length, or null if feedback is off."""
    reading_options: list[JsonObject] = []
    """The query options for a table, as a form offers them."""
    card: JsonObject


class ListedModel(Document):
    """The name, version and state of one model on a server that has several."""

    name: str
    model_version: str | None
    state: Literal["loaded", "stored", "empty", "broken"]
    """`stored` is loaded when it is used."""


class Models(Document):
    """The models that the caller may use."""

    models: list[ListedModel]


class Health(Document):
    """The answer to a liveness or readiness probe."""

    status: str


class Cure(Document):
    """A hint on how to fix a problem."""

    options: JsonObject
    """Query options, or Accept, with their values. Null is yours to choose."""
    text: str
    """When to use them. Without any, what to do by hand."""


class Problem(Document):
    """Where a problem is, what caused it and how to fix it."""

    place: dict[str, str | int] = {}
    """Any of line, row, column and feature."""
    cause: str = ""
    cures: list[Cure] = []
    """Alternatives."""
    notes: list["Problem"] = []
    """Guesses about the file, which may have led to this."""


class ErrorDetail(Problem):
    """One error, with a stable `type`, its location in the request and a message."""

    type: str
    loc: list[str | int]
    msg: str


class Errors(Document):
    """The body of an error response."""

    detail: list[ErrorDetail]


class Tensor(Document):
    """A named tensor of the Open Inference Protocol."""

    name: str
    datatype: str
    shape: list[int]
    data: list[Any] | None = None


class InferRequest(Document):
    """An inference request of the Open Inference Protocol."""

    id: str | None = None
    inputs: list[Tensor]
    outputs: list[JsonObject] | None = None
    parameters: JsonObject | None = None


class InferResponse(Versioned):
    """An inference response of the Open Inference Protocol."""

    model_name: str
    outputs: list[Tensor]


class ModelMetadata(Document):
    """A model's input and output tensors, as the Open Inference Protocol describes them."""

    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    label_names: list[str] = []
    """Of the outputs' columns."""


class ServerMetadata(Document):
    """The server's name and version, and the Open Inference Protocol extensions that it supports."""

    name: str
    version: str
    extensions: list[str]


class ProtocolError(Document):
    """The body of an error response under /v2."""

    error: str
