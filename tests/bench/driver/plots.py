"""Draws the manual's plots."""

from dataclasses import dataclass, field
from pathlib import Path

Point = tuple[float, float]


@dataclass
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: dict[str, list[Point]] = field(default_factory=dict)
    labelled: dict[str, Point] = field(default_factory=dict)  # one line, with a label at each point
    x_scale: str = "linear"
    y_scale: str = "linear"


def draw(path: Path, panels: list[Panel]) -> None:
    import matplotlib  # type: ignore[import]
    from matplotlib.figure import Figure  # type: ignore[import]
    from matplotlib.ticker import LogLocator, NullFormatter  # type: ignore[import]

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "znear", "font.size": 9})
    figure = Figure(figsize=(4 * len(panels) + 1.5, 3.4), layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), number, xscale=panel.x_scale, yscale=panel.y_scale)
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        for name, points in panel.lines.items():
            axes.plot(*zip(*points), marker="o", markersize=3, label=name)
        if panel.lines and number == len(panels):  # The panels have the same lines.
            axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        if panel.labelled:
            axes.plot(*zip(*panel.labelled.values()), marker="o", markersize=3)
            axes.margins(0.12)
            axes.set_ylim(bottom=0)
        for name, point in panel.labelled.items():
            axes.annotate(name, point, xytext=(3, 4), textcoords="offset points")
        if panel.y_scale == "log":
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
