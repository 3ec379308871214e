"""An additive model: its start, its lines, its trees, and any fitted predictors of the user's."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from cgboost.files import trees
from cgboost.files.fields import Fields, flat_floats
from cgboost.files.values import Reader, Writer
from cgboost.model.calibration import Calibration
from cgboost.model.ensemble import Ensemble
from cgboost.model.forest import Forest
from cgboost.model.line import Line
from cgboost.model.mixture import ClassPrior, Mixture, RegressionPrior, Term
from cgboost.model.period import Period
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Array


def write_forest(model: Ensemble[Any]) -> dict[str, Any]:
    members = [member for members in model.rounds for member in members]
    return {
        "link": model.link,
        "start": flat_floats(model.start),
        "trees": trees.write([member for member in members if isinstance(member, Tree)]),
    } | ({"lines": _write_lines(model.lines)} if model.lines else {})


def _write_lines(lines: list[Line]) -> dict[str, Any]:
    features, outputs, *figures, periods = zip(*lines, strict=True)
    written = [list(features), list(outputs), *map(flat_floats, figures)]
    content: dict[str, Any] = dict(zip(Line._fields, written, strict=False))
    if period := next(filter(None, periods), None):
        content["side"] = [0 if it is None else 1 if it.is_later else -1 for it in periods]
        content |= {"time_feature": period.feature, "last_time": flat_floats([period.last])}
    return content


def _read_lines(fields: Fields, n_levels: Array, n_outputs: int) -> list[Line]:
    features = fields.integers("feature", 0, len(n_levels) - 1)
    fields.require("feature", not n_levels[features].any(), "hold features without levels")
    outputs = fields.integers("output", 0, n_outputs - 1, len(features))
    figures = [fields.finite_floats(name, len(features)) for name in Line._fields[2:-1]]
    lines = list(map(Line, *(each.tolist() for each in (features, outputs, *figures))))
    fields.require("low", all(line.low <= line.high for line in lines), "be at most high")
    if "side" not in fields.content:
        return lines
    time, [last] = fields.get("time_feature", int), fields.finite_floats("last_time", 1).tolist()
    is_time = 0 <= time < len(n_levels) and not n_levels[time]
    fields.require("time_feature", is_time, "be a feature without levels")
    sides = fields.integers("side", -1, 1, len(lines)).tolist()
    are_steps = [(side, line.output) for side, line in zip(sides, lines, strict=True)][:n_outputs]
    fields.require(
        "side", are_steps == [(1, k) for k in range(n_outputs)], "start with a 1 for each output"
    )
    return [
        line._replace(period=Period(time, last, side > 0) if side else None)
        for line, side in zip(lines, sides, strict=True)
    ]


def write_mixture(model: Mixture, writer: Writer) -> dict[str, Any]:
    members = enumerate(member for members in model.rounds for member in members)
    terms = [(position, member) for position, member in members if isinstance(member, Term)]
    return write_forest(model) | {
        "learners": {
            "position": [position for position, _ in terms],
            "factor": flat_floats([term.factor for _, term in terms]),
            "predictor": [
                None if term.predictor is None else writer.own(term.predictor) for _, term in terms
            ],
        },
        "prior": _write_prior(model.prior, writer),
    }


def _write_prior(prior: RegressionPrior | ClassPrior | None, writer: Writer) -> Any:
    if isinstance(prior, RegressionPrior):
        regressors = list(map(writer.own, prior.regressors))
        return {"regressors": regressors, "fallback": flat_floats(prior.fallback)}
    return prior and {"classifier": writer.own(prior.classifier), "n_classes": prior.n_classes}


def write_calibration(calibration: Calibration | None) -> dict[str, Any] | None:
    if calibration is None:
        return None
    return {
        "spread": write_forest(calibration.spread),
        "errors": flat_floats(calibration.errors),
        "weights": flat_floats(calibration.weights),
        "reads_score": calibration.reads_score,
        "count": calibration.is_count,
        "nonnegative": calibration.is_nonnegative,
        "least_size": calibration.least_size,
    }


def read_calibration(fields: Fields, n_levels: Array, reader: Reader) -> Calibration:
    reads_score = fields.get("reads_score", bool)
    n_levels = np.pad(n_levels, (0, int(reads_score)))
    spread = read_forest(fields.part("spread"), n_levels, ["log"], reader)
    fields.require("spread", spread.n_outputs == 1, "have one output")
    errors = fields.floats("errors")
    is_sorted = len(errors) and np.array_equal(errors, np.sort(errors))
    fields.require("errors", is_sorted, "hold one or more numbers, in ascending order")
    weights = fields.finite_floats("weights", len(errors))
    fields.require("weights", weights.min() >= 0, "be at least 0")
    is_nonnegative = "nonnegative" in fields.content and fields.get("nonnegative", bool)
    least_size = fields.get("least_size", float, int) if "least_size" in fields.content else 0.0
    fields.require("least_size", 0 <= least_size < 1e300, "be a number of at least 0")
    flags = reads_score, fields.get("count", bool), is_nonnegative
    return Calibration(spread, errors, weights, *flags, least_size)


def read_forest(fields: Fields, n_levels: Array, links: Collection[str], reader: Reader) -> Forest:
    members = _read_trees(fields.part("trees"), n_levels, reader)
    forest = Forest(*_start_link_and_rounds(fields, members, links))
    if "lines" in fields.content:
        forest.lines = _read_lines(fields.part("lines"), n_levels, forest.n_outputs)
    return forest


def read_mixture(
    fields: Fields, n_levels: Array, links: Collection[str], reader: Reader
) -> Mixture:
    grown = _read_trees(fields.part("trees"), n_levels, reader)
    terms, rest = _read_terms(fields.part("learners"), len(grown), reader), iter(grown)
    members = [terms[i] if i in terms else next(rest) for i in range(len(grown) + len(terms))]
    model = Mixture(*_start_link_and_rounds(fields, members, links))
    model.n_levels = n_levels
    if (prior := fields.optional_part("prior")) is not None:
        model.prior = _read_prior(prior, reader)
    return model


def _read_trees(fields: Fields, n_levels: Array, reader: Reader) -> list[Any]:
    if reader.skips_trees:
        return [None] * len(trees.read_sizes(fields))
    return trees.read(fields, n_levels)


def _start_link_and_rounds(
    fields: Fields, members: list[Any], links: Collection[str]
) -> tuple[Array, str, list[list[Any]]]:
    start = fields.finite_floats("start")
    width = len(start)
    fields.require("start", width, "not be empty")
    fields.require("trees", len(members) % width == 0, f"come in rounds of {width}")
    rounds = [members[first : first + width] for first in range(0, len(members), width)]
    return start, fields.choice("link", links), rounds


def _read_terms(fields: Fields, n_trees: int, reader: Reader) -> dict[int, Term]:
    predictors = _read_predictors(fields, "predictor", reader)
    n_terms = len(predictors)
    positions = fields.integers("position", 0, n_trees + n_terms - 1, n_terms).tolist()
    fields.require("position", len(set(positions)) == n_terms, "hold distinct positions")
    factors = fields.finite_floats("factor", n_terms).tolist()
    return dict(zip(positions, map(Term, predictors, factors), strict=True))


def _read_predictors(fields: Fields, name: str, reader: Reader) -> list[Any]:
    entries, place = fields.get(name, list), fields.path(name)
    return [None if entry is None else reader.own(Fields(entry, place)) for entry in entries]


def _read_prior(fields: Fields, reader: Reader) -> RegressionPrior | ClassPrior:
    if "classifier" in fields.content:
        return ClassPrior(reader.own(fields.part("classifier")), fields.get("n_classes", int))
    regressors = list(map(reader.own, fields.parts("regressors")))
    fields.require("regressors", regressors, "not be empty")
    return RegressionPrior(regressors, fields.finite_floats("fallback", len(regressors)))
