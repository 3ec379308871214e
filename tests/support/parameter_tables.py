"""The tables of docs/parameters.md, made from the source. Run this file to rewrite them."""

import re
from pathlib import Path

import cgboost
from cgboost.estimators import parameters
from cgboost.estimators.equivalents import LIBRARIES, LOSSES, PARAMETERS

PAGE = Path(__file__).parents[2] / "docs" / "parameters.md"
ESTIMATORS = [
    getattr(cgboost, name)
    for name in cgboost.__all__
    if name.startswith(("CGBoost", "GenericBoosting"))
]
GROUPS = (
    {"trees": "CGBoost", "generic": "Generic"}
    | {f"{task.lower()}s": task for task in ("Regressor", "Classifier", "Ranker")}
    | {"survival": "Survival"}
)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def group_name(estimators):
    if estimators == ESTIMATORS:
        return "all"
    for group, word in GROUPS.items():
        if estimators == [each for each in ESTIMATORS if word in each.__name__]:
            return group
    return ", ".join(each.__name__ for each in estimators)


def reference_rows():
    for name, (_, meaning, _) in parameters.PARAMETERS.items():
        variants = {}
        for estimator in ESTIMATORS:
            default = estimator()
            if name in default.get_params():
                variant = default._rules()[name].description, f"`{getattr(default, name)!r}`"
                variants.setdefault(variant, []).append(estimator)
        for index, (variant, estimators) in enumerate(variants.items()):
            yield [f"`{name}`", group_name(estimators), "" if index else meaning, *variant]


def equivalent_row(row):
    theirs = [", ".join(f"`{name}`" for name in names) for names in row.theirs.values()]
    return [f"`{row.ours}`" if row.ours else "none", *theirs]


def current_page():
    tables = iter(
        [
            table(["Parameter", "For", "Meaning", "Takes", "Default"], reference_rows()),
            table(
                ["cgboost", *LIBRARIES, "In cgboost"],
                [[*equivalent_row(row), row.note] for row in PARAMETERS],
            ),
            table(["cgboost", *LIBRARIES], map(equivalent_row, LOSSES)),
        ]
    )
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: next(tables), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
