"""Settings of the accel task."""

from typing import Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from trafficlib.sections import Section, TaskSection, Zone

ModelName = Literal["mlp", "mlp_clusters", "lstm", "gru", "hybrid"]


class NetworkSettings(Section):
    """How one kind of network is built and fitted."""

    dense_layers: int = Field(default=3, ge=0)
    dense_units: PositiveInt = 128
    dropout: float = Field(default=0, ge=0, lt=1)
    learning_rate: PositiveFloat = 0.002
    weight_decay: float = Field(default=0.3, ge=0)
    batch_size: PositiveInt = 256
    near_weight: PositiveFloat = 5  # in the loss, of the first second's frames against the rest
    max_steps: PositiveInt = 6000
    # If set, run exactly this many passes and keep the last weights, instead of stopping early.
    epochs: PositiveInt | None = None


class MlpSettings(NetworkSettings):
    dense_units: PositiveInt = 192
    members: PositiveInt = 2  # networks whose forecasts are averaged


class RecurrentSettings(NetworkSettings):
    learning_rate: PositiveFloat = 0.004
    max_steps: PositiveInt = 2000
    units: PositiveInt = 32  # in each direction
    frames_per_step: Literal[1, 2, 4, 5, 10] = 10
    context: bool = True  # also read what the MLP reads: the leader, the neighbours, the road
    fine_tune: bool = True  # start each cluster's network from the shared one


class AccelSettings(TaskSection):
    zone: Zone = "America/Los_Angeles"
    ngsim_unit: Literal["ft", "m"] | None = None  # by default feet, unless they look like metres
    models: tuple[ModelName, ...] = Field(default=get_args(ModelName), min_length=1)
    fold: int = Field(default=0, ge=0, le=4)  # the five folds have no test vehicle in common
    # "segments" is the paper's cut: 200 frames each, from tracks of 60 s or more.
    windows: Literal["overlapping", "segments"] = "overlapping"
    max_rows: int = Field(default=800_000, ge=10_000)  # beyond this, whole vehicles are sampled
    max_windows: int = Field(default=160_000, ge=100)
    road_profile: bool = True
    max_clusters: PositiveInt = 8
    mixture_regularisation: PositiveFloat = 0.01
    min_cluster_vehicles: PositiveInt = 10
    mix_clusters: bool = True  # weigh every cluster's network, rather than ask the likeliest
    evaluate_every_frames: PositiveInt = 10
    mlp: MlpSettings = Field(default_factory=MlpSettings)
    recurrent: RecurrentSettings = Field(default_factory=RecurrentSettings)
