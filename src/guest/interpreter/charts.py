"""Describes a matplotlib figure as E2B's `chart`. A plot of no single known kind is `unknown`."""
from __future__ import annotations

import math
import re
from typing import Any, Dict

Json = Dict[str, Any]

VALUES_MAX = 1_000_000
UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")


def plain(value: Any) -> Any:
    """The nearest that JSON has to a value of numpy or pandas."""
    if type(value).__name__ in ("NaTType", "NAType", "MaskedConstant"):
        return None
    if type(value).__module__ == "numpy" and value.ndim == 0 and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def label_of(artist: Any, kind: str, number: int) -> str:
    label = artist.get_label()
    return str(label) if label and not label.startswith("_") else f"{kind} {number}"


def scale_of(axis: Any) -> str:
    from matplotlib import category, dates

    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    if isinstance(converter, category.StrCategoryConverter):
        return "categorical"
    if isinstance(converter, dates.DateConverter) or type(converter).__module__ == dates.__name__:
        return "datetime"
    return str(axis.get_scale())


def values_on(axis: Any, positions: Any) -> list[Any]:
    from matplotlib import dates

    if scale_of(axis) != "datetime":
        return [plain(position) for position in positions]
    if getattr(axis, "freq", None):  # pandas counts periods on this axis, and not days
        from pandas import Period

        return [str(Period(ordinal=int(position), freq=axis.freq)) for position in positions]
    return [dates.num2date(position).isoformat() for position in positions]


def tick_labels(axis: Any) -> list[str]:
    return list(axis.get_major_formatter().format_ticks(axis.get_majorticklocs()))


def label_at(axis: Any, position: float, count: int) -> str:
    """One of `count` bars or boxes. Those of a group stand beside their tick."""
    ticks = list(zip(axis.get_majorticklocs(), tick_labels(axis)))
    if ticks:
        distance, label = min((abs(tick - position), label) for tick, label in ticks)
        if distance < (0.5 if len(ticks) == count else 1e-9):
            return label
    value = values_on(axis, [position])[0]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def describe_labels(x_axis: Any, y_axis: Any) -> Json:
    labels: Json = {}
    for name, axis in ("x", x_axis), ("y", y_axis):
        unit = UNIT.search(axis.get_label_text())
        labels[f"{name}_label"] = axis.get_label_text() or None
        labels[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return labels


def describe_points(axes: Any, kind: str, series: list[tuple[str, Any]]) -> Json | None:
    if sum(points.size for _, points in series) > VALUES_MAX:
        return None
    chart: Json = {"type": kind, **describe_labels(axes.xaxis, axes.yaxis)}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = values_on(axis, axis.get_majorticklocs())
        chart[f"{name}_tick_labels"] = tick_labels(axis)
    chart["elements"] = [
        {"label": label, "points": [list(point) for point in zip(
            point_values(axes.xaxis, points[:, 0]), point_values(axes.yaxis, points[:, 1]))]}
        for label, points in series]
    return chart


def point_values(axis: Any, positions: Any) -> list[Any]:
    if scale_of(axis) == "categorical":
        return list(axis.get_major_formatter().format_ticks(positions))
    return values_on(axis, positions)


def describe_bars(axes: Any, groups: list[Any]) -> Json:
    is_upright = groups[0].orientation != "horizontal"
    across, along = (axes.xaxis, axes.yaxis) if is_upright else (axes.yaxis, axes.xaxis)
    return {"type": "bar", **describe_labels(across, along), "elements": [
        {"label": label_at(across, bar.get_x() + bar.get_width() / 2 if is_upright
                           else bar.get_y() + bar.get_height() / 2, len(group)),
         "group": label_of(group, "Group", number), "value": plain(value)}
        for number, group in enumerate(groups) for bar, value in zip(group, group.datavalues)]}


def describe_boxes(axes: Any, lines: list[Any]) -> Json | None:
    """Each box is drawn as an outline or a patch, two whiskers, two caps, a median and outliers."""
    size = 6 if axes.patches else 7
    boxes = [lines[start:start + size][-6:] for start in range(0, len(lines), size)]
    if len(lines) % size or not all(
            [len(line.get_xydata()) for line in box[:5]] == [2] * 5
            and box[5].get_linestyle() == "None" for box in boxes):
        return None
    first = boxes[0][4].get_xydata()
    across, along = (0, 1) if first[0, 1] == first[1, 1] else (1, 0)
    axis = axes.xaxis, axes.yaxis
    elements = []
    for box in boxes:
        low, high, _, _, median, outliers = (line.get_xydata() for line in box)
        elements.append({
            "label": label_at(axis[across], low[0, across], len(boxes)),
            "min": plain(low[1, along]), "first_quartile": plain(low[0, along]),
            "median": plain(median[0, along]), "third_quartile": plain(high[0, along]),
            "max": plain(high[1, along]), "outliers": [plain(each) for each in outliers[:, along]]})
    return {"type": "box_and_whisker", **describe_labels(axis[across], axis[along]),
            "elements": elements}


def describe_plot(axes: Any) -> Json | None:
    from matplotlib import collections, container, patches

    # Lines across the whole plot, as from axhline, are no data.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    bars = [each for each in axes.containers if isinstance(each, container.BarContainer)]
    if axes.images or axes.name != "rectilinear":
        return None
    if axes.collections:
        if lines or axes.patches or not all(isinstance(each, collections.PathCollection)
                                            for each in axes.collections):
            return None
        return describe_points(axes, "scatter", [(label_of(each, "Dataset", number),
                                                  each.get_offsets())
                                                 for number, each in enumerate(axes.collections)])
    if lines:
        boxes = describe_boxes(axes, lines)
        if boxes or axes.patches:
            return boxes
        return describe_points(axes, "line", [(label_of(line, "Line", number), line.get_xydata())
                                              for number, line in enumerate(lines)])
    if bars:
        return describe_bars(axes, bars)
    wedges = [each for each in axes.patches if not isinstance(each, patches.Shadow)]
    if wedges and all(isinstance(each, patches.Wedge) for each in wedges):
        return {"type": "pie", "elements": [
            {"label": wedge.get_label(), "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 4),
             "radius": plain(wedge.r)} for wedge in wedges]}
    return None


def describe_axes(axes: Any) -> Json:
    return {"type": "unknown", "title": axes.get_title() or None, "elements": [],
            **(describe_plot(axes) or {})}


def describe_figure(figure: Any) -> Json | None:
    plots = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(plots) < 2:
        return plots[0] if plots else None
    title = figure._suptitle and figure._suptitle.get_text()
    return {"type": "superchart", "title": title, "elements": plots}
