"""Reads `derived_features`, and asks the families that it permits for their specs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cgboost.training.families import CHOICES, base
from cgboost.training.families.base import Spec, families
from cgboost.training.families.survey import Survey
from cgboost.training.plan import is_auto


class Wanted:
    """No spec that it gives can undo a constraint on the user's columns."""

    def __init__(self, survey: Survey) -> None:
        problem, schema, self.survey = survey.problem, survey.schema, survey
        wanted = problem.plan.parameters.get("derived_features")
        possible = set() if (is_sparse := problem.columns.matrix.is_sparse) else {*CHOICES}
        if problem.host.is_cluster:
            possible -= {name for name, family in families().items() if not family.on_cluster}
        entries = possible if is_auto(wanted) else () if wanted is None else list(wanted)
        self.names = {each for each in entries if isinstance(each, str)}
        self.given = [base.read(each, schema) for each in entries if isinstance(each, Mapping)]
        if refused := (self.names | {spec.name for spec in self.given}) - possible:
            place = "from a sparse table" if is_sparse else "on a cluster"
            raise ValueError(
                f"derived_features asks for {sorted(refused)}, which cannot be made {place}"
            )
        for spec in self.given:
            if not survey.allows(spec.columns):
                raise ValueError(
                    f"derived_features has {spec.written(schema)}, which reads a column that "
                    "is no feature, or would undo monotonic_cst or interaction_cst; leave it out"
                )

    def always(self) -> tuple[Spec, ...]:
        """Those that every member has."""
        needed = [spec for name in families() for spec in self.specs(name)]
        return tuple(dict.fromkeys(self.given + needed))

    def specs(self, name: str, survey: Survey | None = None) -> list[Spec]:
        """What a family proposes from this survey or, without one, what it always needs."""
        family, rules = families()[name], self.survey
        if (
            name not in self.names
            or (rules.is_additive and not family.is_additive)
            or (family.n_columns.start > 1 and not rules.may_combine)
        ):
            return []
        specs = family.needed(rules) if survey is None else family.propose(survey)
        # A spec that differs from a given one only in its order would repeat that feature.
        given = {replace(each, order=rules.order) for each in self.given}
        return [each for each in specs if rules.allows(each.columns) and each not in given]
