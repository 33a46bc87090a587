"""The base class and the constrained types of settings."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

Identifier = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]
MetricGoal = Annotated[float, Field(gt=0, le=1)]
MetricName = Literal["f1", "macro_f1", "auroc", "loss"]


class SettingsSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


def define_setting(default: Any, description: str, **field_options: Any) -> Any:
    """Define a field whose `description` becomes its comment in `params.yaml`."""
    return Field(default, description=description, **field_options)
