"""Draw docs/images/accuracy.png from the table in benchmarks/README.md, so that both show the same figures."""

from itertools import takewhile
from pathlib import Path

from matplotlib.figure import Figure

BENCHMARKS = Path(__file__).parent
DOCS = BENCHMARKS.parent / "docs"
TABLE_START = "| average precision | jmllc | its card |"
PEER_STYLES = {
    "logistic-regression": ("#0072B2", "o"),
    "rbf-svc": ("#E69F00", "s"),
    "extra-trees": ("#009E73", "D"),
    "lightgbm": ("#D55E00", "^"),
    "classifier-chains": ("#CC79A7", "v"),
}


def documented_gaps() -> dict[str, dict[str, float]]:
    """For each data set, each peer's average precision minus jmllc's."""
    text = (BENCHMARKS / "README.md").read_text("utf-8")
    lines = takewhile(bool, text[text.index(TABLE_START) :].splitlines())
    header, _, *rows = ([cell.strip(" *") for cell in line.strip("|").split("|")] for line in lines)
    sets = {cells[0]: dict(zip(header, cells, strict=True)) for cells in rows}
    return {name: {peer: float(row[peer]) - float(row["jmllc"]) for peer in PEER_STYLES} for name, row in sets.items()}


def main() -> None:
    gaps = documented_gaps()
    names = sorted(gaps, key=lambda name: max(gaps[name].values()), reverse=True)
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    axes = figure.subplots()
    for peer, (colour, marker) in PEER_STYLES.items():
        axes.scatter([gaps[name][peer] for name in names], names, 26, color=colour, marker=marker, label=peer, zorder=3)
    axes.axvline(0, color="black", linewidth=1.5, label="jmllc")
    axes.set_xlabel("Test average precision, minus jmllc's (left of the line is worse)")
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, fontsize=9, frameon=False, columnspacing=1, handletextpad=0.4)
    figure.savefig(DOCS / "images/accuracy.png", dpi=110)


if __name__ == "__main__":
    main()
