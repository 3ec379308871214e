"""The straight line that a member may start with."""

from __future__ import annotations

from typing import Any

from cgboost.boosting.booster import Booster
from cgboost.features.features import Features
from cgboost.training.families.base import Spec
from cgboost.training.families.survey import Survey
from cgboost.training.fitting import staircase
from cgboost.training.fitting.member import Member
from cgboost.training.problem import Problem


def start(booster: Booster[Any], member: Member, features: Features, problem: Problem) -> None:
    if isinstance(time := member.line, int):
        feature, times = features.inputs.tolist().index(time), problem.columns.finite(time)
        booster.opening = staircase.trees(booster, feature, times, staircase.TREND)
    elif member.line is not None and staircase.allows_opening(problem.plan.parameters):
        feature = features.spans[member.derived.index(member.line)][1].start
        booster.opening = staircase.trees(
            booster, feature, booster.table.finite(feature), staircase.SCORE
        )


def check(member: Member, survey: Survey) -> None:
    """Refuses a member of the user's that cannot be fitted."""
    model, trend = survey.problem.model, member.trend
    if not {*model.features.inputs.tolist()} - {*member.dropped} and not member.derived:
        raise ValueError("blend has a member that drops every column")
    if isinstance(member.line, Spec) and not (
        member.line.is_score and model.task.may_follow_a_line
    ):
        raise ValueError(
            "in blend, an opening must be a linear or kernel score, and not a classifier's"
        )
    if trend is not None and (
        not survey.is_free[trend]
        or trend in member.dropped
        or model.schema.n_levels[trend]
        or model.task.heads[0].are_classes
    ):
        raise ValueError(
            f"there can be no trend along {model.schema.label(trend)}: it needs a column of "
            "times or numbers that is a feature and is not monotone, and at most two classes"
        )
