"""Draws split-search.svg, beside this file. Needs Matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

N_ROWS, N_CELLS = 2000, 32
INK, OPEN, CLOSED = "#1f3b57", "#f2a65a", "#d9dee3"

rng = np.random.default_rng(3)
x = np.linspace(0, 1, N_ROWS)
y = np.sin(7 * x) + x + rng.normal(0, 0.8, N_ROWS)
g = y.mean() - y  # squared error: every hessian is 1, and G is 0
g_left = np.append(0, g.cumsum())
edges = np.rint(N_ROWS * (1 - np.cos(np.linspace(0, np.pi, N_CELLS + 1))) / 2).astype(int)


def gain(g_left, h_left):
    h_left = np.clip(h_left, 1, N_ROWS - 1)
    return g_left**2 / h_left + g_left**2 / (N_ROWS - h_left)


starts, stops = edges[:-1], edges[1:]
rises = np.add.reduceat(np.maximum(g, 0), starts)
lows, highs = g_left[stops] - rises, g_left[starts] + rises
bounds = np.max([gain(side, h) for side in (lows, highs) for h in (starts, stops)], axis=0)
edge_gains = gain(g_left[edges], edges)
is_open = bounds >= edge_gains.max()

plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "cgboost", "font.size": 9}
plt.rcParams["path.simplify_threshold"] = 0.6  # keeps the file small
figure, (top, bottom) = plt.subplots(2, figsize=(7, 4.6), sharex=True, layout="constrained")
for cells, colour, label in (~is_open, CLOSED, "ruled out"), (is_open, OPEN, "refined"):
    style = {"width": (stops - starts)[cells], "align": "edge", "color": colour, "ec": "white"}
    top.bar(starts[cells], (highs - lows)[cells], bottom=lows[cells], **style)
    bottom.bar(starts[cells], bounds[cells], label=f"bound: {label}", **style)
top.plot(g_left, color=INK, linewidth=0.8)
top.set(ylabel="left sum of gradients, GL", title="Within a cell, the left sums stay in a box")
top.use_sticky_edges = False
bottom.plot(gain(g_left, np.arange(N_ROWS + 1)), color=INK, linewidth=0.8, label="true gain")
bottom.plot(edges, edge_gains, ".", color=INK, label="cell edges")
bottom.axhline(edge_gains.max(), color=INK, linestyle="--", linewidth=0.8, label="best edge")
bottom.set(ylabel="gain", xlabel="left sum of hessians, HL", title="The box caps the gain")
figure.legend(frameon=False, loc="outside lower center", ncols=5, columnspacing=1)
for axes in top, bottom:
    axes.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_name("split-search.svg"), metadata={"Date": None})
