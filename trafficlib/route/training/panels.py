"""What training shows of itself."""

from trafficlib.panels import Chart, Panel, Series, Table
from trafficlib.route.evaluation.exam import STEPS, Marks
from trafficlib.route.evaluation.panels import ACCURACY, by_step
from trafficlib.route.training.candidates import Candidate


def training_panels(
    candidates: list[Candidate], curves: dict[int, dict[str, Marks]]
) -> list[Panel]:
    rows = [
        {"model": each.name, **by_step(each.marks), "chosen": each.choices}
        for each in sorted(candidates, key=lambda each: each.marks.error)
    ]
    times = Series(
        name="time",
        x=[each.name for each in candidates],
        y=[round(each.query_ms, 3) for each in candidates],
    )
    return [
        Table(title="Exact junction on validation trips, from raw GPS", rows=rows, printed=True),
        *([_learning_chart(curves)] if curves else []),
        Chart(
            kind="bars",
            title="Time per query",
            note="Four steps from known junctions, asked in a batch.",
            x_label="Model",
            y_label="Processor time (ms)",
            views={"all": [times]},
        ),
    ]


def _learning_chart(curves: dict[int, dict[str, Marks]]) -> Chart:
    def series(name: str, step: int) -> Series:
        accuracy = [marks[name].accuracy[step] for marks in curves.values()]
        return Series(name=name, x=[f"{size:,}" for size in curves], y=accuracy)

    names = list(next(iter(curves.values())))
    return Chart(
        title="The paper's methods by training trips and ε",
        note="On validation trips, from known junctions, with settings fixed.",
        x_label="Training trips",
        y_label=ACCURACY,
        views={f"step {step + 1}": [series(name, step) for name in names] for step in range(STEPS)},
    )
