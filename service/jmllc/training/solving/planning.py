"""Choose a basis from the rows, labels, sparsity and memory at hand, before anything large is allocated."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from jmllc.core.kernels import KernelName
from jmllc.errors import InputError
from jmllc.machine import processors
from jmllc.memory import RESERVE, room, shortage
from jmllc.model.recipe import Solver
from jmllc.problems import option, use
from jmllc.training.options import TrainOptions

EIGEN_ROWS = 3000
EIGEN_ROWS_WITHOUT_KRYLOV = 5000
KRYLOV_ROWS = 30_000
KRYLOV_STEPS = 30  # usual; up to six times as many are allowed
MOST_COLUMNS = 4000  # of a linear model solved from its Gram matrix
LANDMARKS = 2000
FEWEST_LANDMARKS = 125
LARGEST_BASIS = 2**29  # bytes of U worth holding for leave-one-out scores
CHUNK_ROWS = 4096
WITHOUT_UNKNOWN = use(blank_labels="no"), use("to settle them", blank_labels="drop")


@dataclass(frozen=True)
class Shape:
    rows: int
    labels: int
    width: int  # of the encoded rows
    row_bytes: float
    rows_held: int  # those already in memory
    on_cluster: bool = False
    masked: bool = False  # whether some labels are unknown


@dataclass(frozen=True)
class Plan:
    basis: Literal["eigen", "krylov", "landmarks", "columns"]
    memory: float  # estimated bytes
    size: int = 0  # the landmarks, or the most Krylov directions
    streamed: bool = False

    @property
    def solver(self) -> Solver:
        """The columns basis is the eigen basis, found from XᵀX instead of XXᵀ."""
        return "eigen" if self.basis == "columns" else self.basis


def _label_memory(rows: int, labels: int) -> float:
    return 8 * (12 * rows * labels + 24 * labels**2)


def _row_memory(shape: Shape) -> float:
    return (4 * shape.rows - 2 * shape.rows_held) * shape.row_bytes + _label_memory(shape.rows, shape.labels)


def _eigen(shape: Shape, needs_folds: bool) -> Plan:
    return Plan("eigen", 8 * shape.rows**2 * (7 if needs_folds else 3.3) + _row_memory(shape))


def _krylov(shape: Shape, linear: bool, spare: float) -> Plan:
    def memory(directions: int) -> float:
        tiles = 16 * shape.width * shape.labels * processors() if linear else 4 * shape.rows * (shape.rows + 1024)
        return tiles + 16 * directions * (shape.rows + 2 * directions) + _row_memory(shape)

    sizes = [min(shape.rows, 12_000, steps * KRYLOV_STEPS * shape.labels) for steps in (6, 3, 2, 1)]
    size = next((size for size in sizes if memory(size) <= spare), sizes[-1])
    return Plan("krylov", memory(size), size)


def _features(shape: Shape, options: TrainOptions, basis: Literal["landmarks", "columns"], size: int) -> Iterator[Plan]:
    """With the rows in memory where that is needed or gives leave-one-out scores, and then streamed."""
    chunk = CHUNK_ROWS * (8 * size + 3 * shape.row_bytes)
    memory = 8 * 8 * size**2 + (processors() + 1) * (8 * size**2 + 2 * chunk)
    U, logistic = 8 * shape.rows * size, options.loss == "logistic"
    if logistic or shape.masked or (shape.rows_held == shape.rows and U <= LARGEST_BASIS):
        yield Plan(basis, memory + (7 if logistic else 2) * U + _row_memory(shape), size)
    if not logistic and not shape.masked:
        held = held_out_rows(shape.rows, shape.labels)
        yield Plan(basis, memory + 4 * held * shape.row_bytes + _label_memory(held, shape.labels), size, streamed=True)


def held_out_rows(rows: int, labels: int) -> int:
    return max(1, min(rows // 5, 20_000, 10_000_000 // labels))


def _plans(shape: Shape, kernel: KernelName, options: TrainOptions, needs_folds: bool, spare: float) -> Iterator[Plan]:
    """The acceptable plans, best first."""
    linear, solver = kernel == "linear", "landmarks" if options.wants_landmarks else options.solver
    if shape.on_cluster and (options.loss == "logistic" or solver in ("eigen", "krylov")):
        raise InputError(option("dask") + " is for squared loss with landmarks, or with a linear kernel.")
    if shape.on_cluster and shape.masked:
        raise InputError(option("dask") + " cannot learn from unknown labels.", "train without it", *WITHOUT_UNKNOWN)
    eigen, krylov = _eigen(shape, needs_folds), _krylov(shape, linear, spare)
    columns = list(_features(shape, options, "columns", shape.width))
    if solver == "krylov":
        yield krylov
    elif linear and (solver == "landmarks" or shape.on_cluster):
        yield from columns
    elif solver != "landmarks" and not shape.on_cluster:
        if linear and shape.width <= min(MOST_COLUMNS, max(shape.rows, 1000)):
            yield from columns
        may_krylov = solver == "auto" and options.loss == "squared"
        krylov_pays = may_krylov and 3 * KRYLOV_STEPS * shape.labels <= shape.rows
        must_be_exact = linear or not options.tuned or solver == "eigen"
        if shape.rows <= (EIGEN_ROWS if krylov_pays else EIGEN_ROWS_WITHOUT_KRYLOV):
            yield eigen
        if krylov_pays and (must_be_exact or shape.rows <= KRYLOV_ROWS):
            yield krylov
        if must_be_exact:
            yield from [eigen, *([krylov] if may_krylov else [])]
    if not linear and (solver == "landmarks" or shape.on_cluster or (solver == "auto" and not options.exact)):
        count = min(shape.rows_held, options.landmarks or LANDMARKS * (2 if shape.rows <= KRYLOV_ROWS else 1))
        yield from _features(shape, options, "landmarks", count)
        while not options.landmarks and (count := count // 2) >= FEWEST_LANDMARKS:
            yield from _features(shape, options, "landmarks", count)


def choose_plan(shape: Shape, kernel: KernelName, options: TrainOptions, needs_folds: bool) -> Plan:
    spare, reserve = room(options.memory_limit), RESERVE * min(1, 0.5 + shape.rows / 8000)
    plans = list(_plans(shape, kernel, options, needs_folds, spare - reserve))
    for plan in plans:
        if plan.memory + reserve <= spare:
            return plan
    cheapest = min(plans, key=lambda plan: plan.memory)
    when = "(unknown labels cannot be streamed)" if shape.masked and options.loss != "logistic" else ""
    fewer = use(f"with a lower number {when}".strip(), landmarks=None)
    cures = [fewer if cheapest.basis == "landmarks" else use(when, solver="landmarks")]
    if options.loss == "logistic":
        cures.append(use("(the only one that streams)", loss="squared"))
    step = f"fitting {shape.rows:,} rows with the {cheapest.solver} solver"
    # Where the rows themselves outweigh their kernel, no other solver would help.
    raise shortage(step, cheapest.memory + reserve, spare, *([] if 4 * shape.row_bytes > 8 * shape.rows else cures))
