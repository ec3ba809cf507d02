"""Draws speed.png from the tables of docs/performance.md: `python -m docs.pictures.make_chart`."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

PAGE = Path(__file__).parents[1] / "performance.md"
TARGET = {"marker": "|", "color": "black", "s": 160}
# For each heading that is drawn, its label and its style.
GPU_SERIES = {
    "Target": ("Target", TARGET),
    "CUDA": ("tiepoint, CUDA", {"color": "C0"}),
    "Peer on CUDA": ("Peer on CUDA, H100", {"color": "grey", "marker": "s"}),
    "OpenCV's OpenCL": ("OpenCV's OpenCL, H100", {"color": "grey", "marker": "^"}),
}
CPU_SERIES = {
    "AVX2: target": ("AVX2's target", TARGET | {"color": "C0"}),
    "AVX2: 1 thread": ("AVX2", {"color": "C0"}),
    "AVX-512: target": ("AVX-512's target", TARGET | {"color": "C1"}),
    "AVX-512: 1 thread": ("AVX-512", {"color": "C1", "marker": "D"}),
}


def table(letter):
    """The rows whose names start with a letter, by their headings."""
    text = PAGE.read_text(encoding="utf-8")
    lines = re.search(rf"^.* Row \|\n.*\n(.* {letter}\d+\w? \|\n)+", text, re.MULTILINE)[0].splitlines()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def draw(ax, rows, series, figure_pattern, title):
    for heading, (label, style) in series.items():
        found = [re.search(figure_pattern, row[heading]) for row in rows]
        ax.scatter(
            [float(one[1]) if one else np.nan for one in found], range(len(rows)), label=label, **style
        )
    ax.set_yticks(range(len(rows)), [row["Work"].replace("`", "") for row in rows])
    ax.set(xscale="log", title=title, ylim=(len(rows) - 0.5, -0.5))
    ax.xaxis.set(
        major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter()
    )
    ax.grid(alpha=0.3)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def main():
    figure = Figure((11, 9), layout="constrained")
    gpu, cpu = figure.subplots(2)
    draw(gpu, table("G"), GPU_SERIES, r"^\**([\d.]+)", "H200: milliseconds in the quickest process")
    draw(cpu, table("C"), CPU_SERIES, r"([\d.]+)×", "One CPU thread: times as fast as the peer")
    cpu.set_xticks([1, 2, 3, 5, 10])
    figure.savefig(Path(__file__).with_name("speed.png"), dpi=90)


if __name__ == "__main__":
    main()
