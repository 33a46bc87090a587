"""The sections of `params.yaml` that configure one family of methods."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from otnn.settings.fields import ProperFraction, SettingsSection, define_setting


class AutoSettings(SettingsSection):
    source_share: Annotated[float, Field(ge=0, le=1)] = define_setting(
        0.5, "Interpolation weight of each source's encoder against the pretrained one. 0 uses no source."
    )
    probe: bool = define_setting(True, "Initialize the head by logistic regression on the embeddings.")
    refit: bool = define_setting(
        True, "Retrain with the validation rows and average the weights. Up to 2,000 training rows."
    )
    threshold: Literal["both", "f1", "macro_f1"] | None = define_setting(
        "both", "What the threshold maximizes, also in albert-da: f1, macro_f1 or both; null for the most likely class."
    )


class TransportSettings(SettingsSection):
    k: PositiveInt = define_setting(100, "Source neighbors per target row, also for knn-ft; capped at the source size.")
    alpha: NonNegativeFloat = define_setting(0.05, "Weight of the embedding distance.")
    beta: NonNegativeFloat = define_setting(
        10.0, "Weight of label consistency. Below about 2, the neighborhood has no effect."
    )
    epsilon: PositiveFloat = define_setting(0.2, "Entropic regularization of the plan.")
    lam: PositiveFloat = define_setting(0.5, "Weight of the KL penalty on the plan's marginals.", alias="lambda")
    theta_s: NonNegativeFloat = define_setting(1.0, "Weight of the source loss, in the methods that have one.")
    theta_t: PositiveFloat = define_setting(10.0, "Weight of the target loss.")
    without: Literal["distance", "label"] | None = define_setting(
        None, "Drop the distance or label term from the loss. The plan keeps both."
    )
    skip_mass: NonNegativeFloat = define_setting(
        0.002, "Maximum plan mass dropped per step by skipping the lightest source rows."
    )


class CeKnnSettings(SettingsSection):
    k: PositiveInt = define_setting(10, "Neighbors paired with each text.")
    queries: PositiveInt = define_setting(50, "Query texts per step.")
    agreement: ProperFraction = define_setting(0.7, "Weight of the agreement loss; the class loss has 1 minus this.")


class PretRandSettings(SettingsSection):
    units: PositiveInt = define_setting(200, "BiLSTM units in each direction.")
    learning_rate: PositiveFloat = define_setting(1.5e-2, "Learning rate of the random branch.")
    head_start: NonNegativeInt = define_setting(0, "Initial epochs that train only the random branch.")


class CnnSettings(SettingsSection):
    width: PositiveInt = define_setting(300, "Dimension of the word embeddings.")
    filters: PositiveInt = define_setting(100, "Filters for each of the kernel sizes 3, 4 and 5.")
    learning_rate: PositiveFloat = define_setting(1e-3, "Adam's learning rate.")


class ProjectMethodSettings(SettingsSection):
    """It has no fixed keys: they are the keyword parameters of `fit` in a project's method files."""

    model_config = ConfigDict(extra="allow")
