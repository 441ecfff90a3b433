"""Settings of the flow task."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from trafficlib.sections import Section, TaskSection, Zone

Value = TypeVar("Value")
Choices = Annotated[list[Value], Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Activation = Literal["Rectifier", "Tanh", "RectifierWithDropout", "TanhWithDropout"]


class Space(Section):
    """What the grid draws from, under H2O's names: the paper's Table 1, with smaller networks."""

    activation: Choices[Activation] = [
        "Rectifier",
        "Tanh",
        "RectifierWithDropout",
        "TanhWithDropout",
    ]
    hidden: Choices[Choices[PositiveInt]] = [[32, 32], [64, 32]]
    epochs: Choices[PositiveInt] = [9]
    l1: Choices[NonNegativeFloat] = [0.0, 1e-5, 1e-4]
    l2: Choices[NonNegativeFloat] = [0.0, 1e-5, 1e-4]
    input_dropout_ratio: Choices[Fraction] = [0.0, 0.1, 0.2]
    max_w2: Choices[PositiveFloat] = [10.0, 100.0, 1000.0, 3.4028235e38]
    adaptive_rate: Choices[bool] = [True, False]
    # These two count only with the adaptive rate,
    rho: Choices[Fraction] = [0.9, 0.95, 0.99, 0.999]
    epsilon: Choices[PositiveFloat] = [1e-10, 1e-8, 1e-6]
    # and these four only without it.
    rate: Choices[PositiveFloat] = [0.01, 0.005, 0.001]
    rate_annealing: Choices[NonNegativeFloat] = [1e-8, 1e-7, 1e-6]
    momentum_start: Choices[Fraction] = [0.0, 0.5]
    momentum_stable: Choices[Fraction] = [0.99, 0.5, 0.0]


class Search(Section):
    trials: PositiveInt = 12
    budget_s: PositiveFloat = 600
    halving: bool = True  # off, every trial runs until its epochs end or it stops improving
    rows: int = Field(200_000, ge=1000)  # the most that H2O trains on
    lambdas: Choices[PositiveFloat] = [0.5, 0.1, 0.01, 0.001]  # of the linear models
    space: Space = Field(default_factory=Space)


class FlowSettings(TaskSection):
    zone: Zone = "America/Los_Angeles"
    # A country such as "US", or "none". By default the country of the zone.
    holidays: str | None = None
    min_observed_share: float = Field(0.5, ge=0, le=1)
    history_days: int = Field(35, ge=0, le=70)  # with 0, models read only the last hour
    group_size: int = Field(200, ge=1, le=1000)  # stations that one torch network reads at once
    members: PositiveInt = 4  # torch networks averaged for each group
    effort: PositiveFloat = 1  # scales the training steps of every torch model
    search: Search = Field(default_factory=Search)
