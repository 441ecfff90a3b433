"""What training shows of itself."""

from trafficlib.accel.inputs.features import STATISTICS
from trafficlib.accel.models.idm import IDM
from trafficlib.accel.models.model import Model
from trafficlib.accel.models.network import CELLS
from trafficlib.accel.training.candidates import Outcome
from trafficlib.accel.training.examples import Examples
from trafficlib.panels import Cell, Chart, Panel, Series, Table, rounded, rounded_all

Row = dict[str, Cell]


def training_notes(examples: Examples, share: float) -> list[str]:
    train, validation = examples.train.windows, examples.validation.windows
    notes = [
        f"Fitted on {len(train):,} windows of {train.vehicles():,} vehicles, and chosen on "
        f"{len(validation):,} windows of {validation.vehicles():,} others."
    ]
    if share < 1:
        notes.append(f"That is a {share:.1%} sample of the vehicles; accel.max_rows sets its size.")
    if examples.reused:
        notes.append("Started from the previous version's clusters and weights.")
    return notes


def training_panels(outcome: Outcome) -> list[Panel]:
    model, mixture = outcome.model, outcome.model.encoder.mixture
    sizes, *criteria = mixture.criteria.T
    curves = [
        Series(name=name, x=rounded_all(curve[:, 0]), y=rounded_all(curve[:, 1] ** 0.5))
        for name, curve in outcome.curves.items()
    ]
    typical: list[Row] = [
        {"feature": name}
        | {f"cluster {n}": rounded(value, 2) for n, value in enumerate(values, start=1)}
        for name, values in zip(STATISTICS, mixture.typical.T, strict=True)
    ]
    driver: Row = {name: rounded(value, 2) for name, value in model.driver._asdict().items()}
    return [
        Table(title="Clusters", rows=_cluster_rows(model), printed=True),
        Chart(
            title="AIC and BIC",
            note="Lower is better. The number of clusters with the lowest sum is kept.",
            x_label="Clusters",
            y_label="Criterion",
            views={
                "": [
                    Series(name=name, x=rounded_all(sizes), y=rounded_all(values))
                    for name, values in zip(("AIC", "BIC"), criteria, strict=True)
                ]
            },
        ),
        Table(title="The 16 features of each cluster", rows=typical),
        Chart(
            title="Learning curves",
            x_label="Steps",
            y_label="Validation RMSE (m/s²)",
            views={"": curves},
        ),
        Table(title=f"The calibrated {IDM}", rows=[driver]),
    ]


def _cluster_rows(model: Model) -> list[Row]:
    mixture, rows = model.encoder.mixture, []
    for cluster, description in enumerate(mixture.descriptions()):
        row: Row = {"cluster": cluster + 1, "description": description}
        row["share (%)"] = rounded(100 * mixture.weights[cluster], 1)
        if "hybrid" in model.candidates:
            [name] = model.candidates["hybrid"].experts[cluster]
            row["better network"] = f"shared {name}" if name in CELLS else model.networks[name].kind
        rows.append(row)
    return rows
