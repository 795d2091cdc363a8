"""Draws the manual's plots."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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


@dataclass
class Plot:
    name: str  # of its file, without the suffix
    panels: list[Panel]


def new_figure(width: float, height: float) -> Any:
    import matplotlib  # type: ignore[import]
    from matplotlib.figure import Figure  # type: ignore[import]

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "znear", "font.size": 9})
    return Figure(figsize=(width, height), layout="constrained")


def save(figure: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_bars(path: Path, label: str, groups: dict[str, dict[str, float]]) -> None:
    """Each group has a heading, and a bar from 1 to each of its ratios."""
    labels = [each for title, ratios in groups.items() for each in (title, *ratios)]
    figure = new_figure(7.5, 0.7 + 0.25 * len(labels))
    axes = figure.add_subplot(xscale="log", xlabel=label)
    axes.set_yticks(range(len(labels)), labels)
    for title, ratios in groups.items():
        heading = labels.index(title)
        axes.get_yticklabels()[heading].set_fontweight("bold")
        places = range(heading + 1, heading + 1 + len(ratios))
        bars = axes.barh(places, [ratio - 1 for ratio in ratios.values()], left=1, height=0.7)
        axes.bar_label(bars, [f"{ratio:.{int(ratio < 10)}f}" for ratio in ratios.values()], padding=3)
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(labels) - 0.4, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    save(figure, path)


def draw(folder: Path, plot: Plot) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter  # type: ignore[import]

    panels = plot.panels
    figure = new_figure(4 * len(panels) + 1.5, 3.4)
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
    save(figure, folder / f"{plot.name}.svg")
