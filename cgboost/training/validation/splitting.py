"""Chooses how a fit holds rows out, so that they stand for the rows that it will be asked about."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from cgboost.data import vectors
from cgboost.data.messages import warn
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array
from cgboost.training import constraints
from cgboost.training.host import Host
from cgboost.training.plan import Plan, is_auto
from cgboost.training.reading import Examples
from cgboost.training.tasks import rules_of
from cgboost.training.validation import copies, dependence, folds, panels, twins
from cgboost.training.validation.folds import Holdout, Shuffle

_ROWS_SAMPLED_FOR_COPIES = 20_000
_LEAST_HELD_ROWS = 100
_LEAST_OWN_DEPTH = 2  # that is left below a root on the time
_LEAST_DATED = 0.9  # of the rows
# The less likely use of a dated table gets less work, unless the table is too small to matter.
_ROWS_AT_FULL_EFFORT, _LEAST_OTHER_EFFORT = 1_500, 0.15


class Split(NamedTuple):
    folds: list[Holdout]  # empty if the fit validates on X_val, or on nothing
    method: str  # in words
    time: int | None = None  # the column that says when a row is
    is_forward: bool = False  # whether the held-out rows come after those that are learned from
    has_runs: bool = False
    groups: Array | None = None  # those that the folds keep whole
    has_twins: bool = False  # whether those were found, as copies or near twins
    panel: panels.Panel | None = None
    other: Split | None = None  # of a dated table: for later rows, or for those inside the period
    effort: float = 1.0  # the share of the fit's that a search on these folds gets
    is_plain: bool = False  # Any other shuffled share of the rows would do as well as its folds.
    may_differ: bool = True  # If not, it only measures the model that the other folds chose.

    def of_first(self, n_folds: int) -> Split:
        """For a fit that used only so many folds."""
        counted = f"{n_folds} \\1 fold{'s' * (n_folds != 1)}"
        return self._replace(method=re.sub(r"^\d+ (\w+) folds?", counted, self.method))

    @property
    def use(self) -> str:
        return "later" if self.is_forward else "inside"

    @property
    def order(self) -> int | str | None:
        """What a row's neighbours are, for features that learn from the target."""
        return self.time if self.is_forward else "rows" if self.has_runs else None


def merge_copies(examples: Examples, normalizes: bool) -> Examples | None:
    """With each copied row once, weighing as much as all its copies. None if few are copies."""
    model, data, columns, *_ = examples
    classes = model.task.strata(data.y)
    originals = copies.find(columns, data, classes, columns.n_rows)
    if originals is None and (rest := copies.without_identifiers(columns, model.schema)):
        originals = copies.find(rest, data, classes, columns.n_rows)
    if originals is None:
        return None
    rows = np.flatnonzero(originals == np.arange(len(originals)))
    weights = np.bincount(originals, data.weights.values)[rows].astype(np.float64)
    kept = examples.take(rows)
    data = kept.data._replace(weights=vectors.normalised(weights, len(rows), always=normalizes))
    stand_ins, positions = np.arange(len(examples.is_kept)), np.flatnonzero(examples.is_kept)
    stand_ins[positions] = positions[originals]
    return kept._replace(data=data, n_merged=len(originals) - len(rows), stand_ins=stand_ins)


def dated(plan: Plan, host: Host, examples: Examples) -> Examples:
    """Without rows whose time is mistyped, since it would set the level of every forecast."""
    model, _, columns, *_ = examples
    time, is_ordered = dependence.time_column(plan, model.features, columns, host.peers)
    examples = examples._replace(time=time, is_ordered=is_ordered)
    if time is None or not (is_ordered or plan.has_periods or is_auto(plan["n_estimators"])):
        return examples
    are_strays = dependence.strays(columns.finite(time), host.peers)
    if not (n_strays := host.peers.sum(int(are_strays.sum()))):
        return examples
    warn(
        f"{model.schema.label(time)} is far from all its other times in {n_strays:,} of the rows, "
        "which were left out as mistyped. Correct them or, to keep them, set time_column=None."
    )
    return examples.take(np.flatnonzero(~are_strays))


def group_twins(examples: Examples, is_hurried: bool) -> Examples | None:
    """With near twins as groups. None if there are few, or if they recur in later rows anyway."""
    model, data, columns, *_ = examples
    if columns.matrix.is_sparse or examples.is_ordered:
        return None
    if (
        groups := twins.find(model.features.plain.table(columns).values, data.y[0], is_hurried)
    ) is None:
        return None
    return examples._replace(data=data._replace(groups=groups), has_twins=True)


def _panel(plan: Plan, host: Host, examples: Examples) -> panels.Panel | None:
    """Only where a series' level can be a raw score, for series that the model has met."""
    model, data, columns, *_ = examples
    if (
        examples.time is None
        or host.is_cluster
        or columns.matrix.is_sparse
        or (data.groups is not None and not examples.has_twins)
        or plan.parameters.get("derived_features") is None
        or not (rules_of(plan, model).has_intervals and model.link == "identity")
    ):
        return None
    inputs = model.features.plain.inputs  # Categories are the likelier names.
    ranked = inputs[np.argsort(model.schema.n_levels[inputs] == 0, kind="stable")]
    return panels.find(columns.values, examples.time, ranked.tolist())


def without_folds(plan: Plan, host: Host, examples: Examples, held: Table | None) -> Split:
    """`held` has the columns of X_val, which looks forward if it is later than most of X."""
    time, is_forward = examples.time, examples.is_ordered
    if time is not None and held is not None:
        first = -host.peers.max(-np.nanmin(held.finite(time), initial=np.inf))
        n_later = host.peers.sum(int((examples.columns.finite(time) > first).sum()))
        is_forward = 20 * n_later < host.peers.sum(examples.columns.n_rows)
    may_derive = is_auto(plan["n_estimators"]) or not is_auto(
        plan.parameters.get("derived_features")
    )
    panel = _panel(plan, host, examples) if is_forward and may_derive else None
    return Split([], "X_val", time, is_forward, panel=panel)


def split(plan: Plan, host: Host, examples: Examples, key: int) -> Split:
    found = _split(plan, host, examples, key)
    found = found._replace(other=_other_way(plan, host, examples, found, key))
    if examples.n_merged:
        found = found._replace(method=f"{found.method}, with copies merged")
    if is_auto(plan["merge_copies"]) and (examples.n_merged or found.has_twins):
        _warn_of_twins(examples.n_merged, found.has_twins)
    return found


def _warn_of_twins(n_merged: int, are_held_together: bool) -> None:
    """The rows cannot tell whether new ones will repeat them."""
    facts = [f"{n_merged:,} rows are copies of others, and were merged into weights."] * bool(
        n_merged
    )
    facts += [
        "Many rows have near twins or copies, and were held out together with them."
    ] * are_held_together
    warn(
        f"{' '.join(facts)} That is right if new rows will be new cases, as when a join has "
        "repeated rows or the model is for new people; set merge_copies=True to say so. If new "
        "rows will repeat these, as orders from a catalogue do, set merge_copies=False, which "
        "lets the model learn each case closely."
    )


def _split(plan: Plan, host: Host, examples: Examples, key: int) -> Split:
    """The folds for the likelier use, which is to predict later rows if the rows are in order."""
    model, data, columns, given, is_kept, *_ = examples
    wanted, peers, classes = plan["validation"], host.peers, model.task.strata(data.y)
    time, is_named = examples.time, not is_auto(plan["time_column"])
    if folds.is_splitter(wanted):
        by_time = any(cls.__name__ == "TimeSeriesSplit" for cls in type(wanted).__mro__)
        if is_forward := by_time and examples.is_ordered:
            assert time is not None
            made = folds.splitter_folds_by_time(wanted, columns.finite(time))
        else:
            made = folds.splitter_folds(wanted, given, is_kept)
        made = _required(folds.usable(made, classes, peers), wanted)
        made = made[::-1] if by_time else made  # a fit that can afford only one needs the latest
        panel = _panel(plan, host, examples) if is_forward else None
        return Split(made, type(wanted).__name__, time, is_forward, by_time, panel=panel)
    # Groups were asked for, so they come before a time column that was only noticed.
    if time is not None and examples.is_ordered and (data.groups is None or is_named):
        if found := _forward(plan, host, examples, time, wanted):
            return found
        if data.groups is not None:
            raise ValueError(
                f"time_column has {model.schema.label(time)}, but groups stay whole, and too few "
                "of them end before the others. To predict later rows of the same groups, leave "
                "out groups and group_column; to predict new groups, set time_column=None"
            )
        if is_named:
            raise ValueError(
                f"time_column has {model.schema.label(time)}, whose times leave no earlier rows to "
                "learn from, or no later ones to validate on"
            )
    unit, stretches, has_twins = "groups", None, examples.has_twins
    if data.groups is None or has_twins:
        if plan["time_column"] is not None:
            stretches = dependence.runs(model.features, data, peers)
        if stretches is not None and folds.hide_a_class(stretches, classes, peers):
            stretches = None
        groups, unit = data.groups, "sets of near twins"
        if stretches is not None:
            unit = "runs of rows" + f" and {unit}" * has_twins
            if groups is not None:  # Each set of twins goes with the run of its first row.
                _, first, places = np.unique(groups, return_index=True, return_inverse=True)
                stretches = stretches[first[places]]
            groups = stretches
        elif groups is None:
            groups = _copies_on_a_cluster(plan, host, examples)
            unit, has_twins = ("rows", False) if groups is None else ("copies", True)
        data = data._replace(groups=groups)
    has_runs = stretches is not None
    shuffle = host.shuffle(data, classes, key)
    if isinstance(wanted, str):
        made = _automatic(host, examples, shuffle, plan["effort"])
    else:  # The user cannot know how many runs there are.
        made = folds.dealt_folds(
            shuffle, min(wanted, shuffle.n_units) if has_runs else wanted, unit
        )
        made = _required(folds.usable(made, classes, peers), wanted)
    is_plain = is_auto(wanted) and not has_runs and not host.is_cluster
    method = _counted(made, "shuffled") + ("" if unit == "rows" else f" of whole {unit}")
    return Split(made, method, time, False, has_runs, data.groups, has_twins, is_plain=is_plain)


def _other_way(plan: Plan, host: Host, examples: Examples, first: Split, key: int) -> Split | None:
    """Forward folds beside shuffled ones, or the reverse."""
    model, data, columns, *_ = examples
    if (time := first.time) is None or time not in model.features.plain.inputs or not first.folds:
        return None
    n_rows, n_dated = host.peers.sum(
        np.array([columns.n_rows, (~np.isnan(columns.finite(time))).sum()])
    )
    effort = min(max(_ROWS_AT_FULL_EFFORT / n_rows, _LEAST_OTHER_EFFORT), 1.0)
    if first.is_forward:
        shuffle = host.shuffle(data, model.task.strata(data.y), key)
        made = _automatic(host, examples, shuffle, effort * plan["effort"])
        found = Split(made, _counted(made, "shuffled"), time, groups=data.groups) if made else None
    elif n_dated < _LEAST_DATED * n_rows:  # It is the date of something that only some rows have.
        return None
    else:
        found = _forward(plan, host, examples, time, "auto")
    return found and found._replace(effort=effort, may_differ=_may_differ(plan, examples, time))


def _may_differ(plan: Plan, examples: Examples, time: int) -> bool:
    """Whether each period may have trees of its own, whose roots split on the time."""
    schema, limits = examples.model.schema, ("interaction_cst", "max_leaf_nodes")
    if not plan.has_trees or schema.n_levels[time] or examples.columns.matrix.is_sparse:
        return False
    if rules_of(plan, examples.model).has_curves:  # One baseline could not suit both.
        return False
    signs = constraints.monotone_directions(plan["monotonic_cst"], schema, 2)
    return (
        all(is_auto(plan[name]) for name in ("validation", "blend"))
        and (is_auto(depth := plan["max_depth"]) or depth is None or depth > _LEAST_OWN_DEPTH)
        and all(plan[name] is None for name in limits)
        and (signs is None or not signs[time])
    )


def _forward(plan: Plan, host: Host, examples: Examples, time: int, wanted: Any) -> Split | None:
    """There are none if a class comes too late to leave enough rows, unless the user insists."""
    model, data, columns, *_ = examples
    times, classes = columns.finite(time), model.task.strata(data.y)
    if data.groups is not None and not examples.has_twins:
        latest = np.full(int(data.groups.max()) + 1, np.nan)  # A group goes with its last row.
        np.fmax.at(latest, data.groups, times)
        times = latest[data.groups]
    late = None if classes is None else folds.late_rows(times, classes, host.peers)
    panel, count = _panel(plan, host, examples), None if is_auto(wanted) else wanted
    changed = 0.0 if late is not None else folds.late_change(times, data.y[0], host.peers)
    made = folds.forward_folds(times, count, host.peers, late, bool(panel), changed)
    n_held = host.peers.sum(sum(len(fold.held) for fold in made))
    if late is not None and is_auto(plan["time_column"]) and n_held < _LEAST_HELD_ROWS:
        return None
    most = host.most_automatic_folds if is_auto(wanted) else None
    if not (made := folds.usable(made, classes, host.peers)[:most]):
        return None
    method = f"{_counted(made, 'forward')} by {model.schema.shown_names[time]!r}"
    return Split(made, method, time, True, panel=panel)


def _automatic(host: Host, examples: Examples, shuffle: Shuffle, effort: float) -> list[Holdout]:
    task, n_rows = examples.model.task, host.peers.sum(examples.columns.n_rows)
    classes, n_rarest = task.strata(examples.data.y), n_rows
    if classes is not None and not host.is_cluster:
        n_rarest = int(np.unique(classes, return_counts=True)[1].min())
    made = folds.automatic_folds(shuffle, n_rows, task.n_outputs, effort, n_rarest)
    return folds.usable(made, classes, host.peers)[: host.most_automatic_folds]


def _required(made: list[Holdout], wanted: object) -> list[Holdout]:
    if not made:
        raise ValueError(f"validation={wanted!r} leaves no rows to learn from, or to validate on")
    return made


def _counted(made: list[Holdout], kind: str) -> str:
    return f"{len(made)} {kind} fold{'s' * (len(made) != 1)}"


def _copies_on_a_cluster(plan: Plan, host: Host, examples: Examples) -> Array | None:
    """Shards cannot merge each other's copies, but a hash of a row keeps them in one fold."""
    if not host.is_cluster or plan["merge_copies"] is False:
        return None
    data = examples.data._replace(table=Table(examples.columns.values))
    n_rows, hashes = host.peers.sum(data.table.n_rows), copies.row_hashes(data.table, data)[1]
    rows = np.flatnonzero(hashes % np.uint64(n_rows // _ROWS_SAMPLED_FOR_COPIES + 1) == 0)
    sample = host.sample(data, rows, np.empty((0, len(rows))), n_rows, 0)[0]
    found = copies.find(sample.table, sample, examples.model.task.strata(sample.y), n_rows)
    return None if found is None else (hashes >> np.uint64(33)).astype(np.int64)
