"""Every setting's type, default and description. `params.yaml` and its comments are generated from these."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from otnn.settings.fields import (
    Identifier,
    MetricGoal,
    MetricName,
    ProperFraction,
    Seed,
    SettingsSection,
    define_setting,
)
from otnn.settings.method_sections import (
    AutoSettings,
    CeKnnSettings,
    CnnSettings,
    PretRandSettings,
    ProjectMethodSettings,
    TransportSettings,
)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
PAPER_KS = (10, 30, 50, 70, 100, 200, 300, 400, 500)
OTNN_VARIANTS = ("otnn", "otnn-preselect", "otnn-sloss", "otnn-preselect-sloss")


def split_source_names(source: str) -> list[str]:
    """Return the corpus names in `source`, which joins them with +."""
    return source.split("+") if source else []


class Pair(SettingsSection):
    source: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*(\+\w[\w.-]*)*$")]
    """A corpus, or several: as a list, or joined by +."""
    target: Identifier

    @field_validator("source", mode="before")
    @classmethod
    def _join_source_names(cls, value: Any) -> Any:
        return "+".join(map(str, value)) if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _require_distinct_corpora(self) -> Self:
        *sources, target = self.corpora
        if target in sources:
            raise ValueError(f"'{target}' is both source and target; name two corpora")
        if len(set(sources)) < len(sources):
            raise ValueError(f"the source {self.source} names a corpus twice")
        return self

    @property
    def corpora(self) -> list[str]:
        """Each source, then the target."""
        return [*split_source_names(self.source), self.target]

    def __str__(self) -> str:
        return f"{self.source}-to-{self.target}"


class MethodEntry(SettingsSection):
    """A row of the results table: a method and its setting overrides."""

    name: Identifier
    method: Identifier
    set: dict[str, Any] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _fill_names(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"name": value, "method": value}
        if isinstance(value, dict):
            return {"name": value.get("method"), "method": value.get("name"), **value}
        return value


class SearchRange(SettingsSection):
    """The search space of one setting."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[int | float | bool | str, ...] = ()

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.choices and self.low is None and self.high is None:
            return self
        if self.choices or self.low is None or self.high is None or self.low >= self.high:
            raise ValueError(
                "give either choices, or a low below a high; "
                f"got choices={list(self.choices)}, low={self.low}, high={self.high}"
            )
        if self.log and self.low <= 0:
            raise ValueError(f"a log range needs low > 0; got low={self.low}")
        return self


class SplitSettings(SettingsSection):
    size: Annotated[int, Field(ge=10)] | None = define_setting(
        None, "Labeled target rows, training plus validation; null for all. The test rows do not change."
    )
    seed: Seed = define_setting(0, "Random seed of the split.")
    out_of_fold: bool | Literal["auto"] = define_setting(
        "auto",
        "Calibrate and score by cross-validation; auto for a small user corpus, if it is cheap for the method.",
    )


class TrainSettings(SettingsSection):
    encoder: str = define_setting(MINILM, "A Hugging Face name or a directory.", min_length=1)
    pooling: Literal["cls", "mean"] = define_setting("mean", "Pooling of token embeddings: cls (the papers) or mean.")
    max_length: int = define_setting(128, "Maximum tokens of a training text; the rest is truncated.", ge=8)
    drop_overlong: bool = define_setting(False, "Exclude longer texts from training. They are always scored.")
    batch_size: PositiveInt = define_setting(32, "Rows per step, from each corpus.")
    epochs: PositiveInt = define_setting(10, "Passes over the larger corpus.")
    max_steps: PositiveInt | Literal["auto"] | None = define_setting(
        "auto", "Maximum training steps; null for no limit; auto for 130, or 3 passes over the target."
    )
    learning_rate: PositiveFloat = define_setting(1e-4, "Adam's peak learning rate.")
    warmup: ProperFraction = define_setting(0.1, "Fraction of the steps used for learning rate warmup.")
    decay: bool = define_setting(True, "Decay the learning rate linearly to zero after the warmup.")
    weight_decay: NonNegativeFloat = define_setting(0.0, "AdamW's weight decay, applied to every parameter.")
    clip: PositiveFloat | None = define_setting(None, "Maximum gradient norm; null for no clipping.")
    class_weights: bool = define_setting(True, "Weight each class by the inverse of its row count.")
    freeze: NonNegativeInt | Literal["all"] = define_setting(
        0, "Number of lowest encoder layers to freeze on the target, or all."
    )
    select: MetricName = define_setting(
        "f1", "Validation metric that selects the best epoch: f1, macro_f1, auroc or loss."
    )
    device: str = define_setting("auto", "auto, cpu, cuda, cuda:N or mps.", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = define_setting(
        "auto", "auto, fp32, bf16 or fp16. auto selects bf16 if the hardware supports it natively."
    )
    cuda_graphs: bool = define_setting(
        False, "On CUDA, replay each step as a graph where the method and encoder allow it."
    )


class SourceStageSettings(SettingsSection):
    epochs: PositiveInt = define_setting(1, "Passes over the source.")
    max_steps: PositiveInt | None = define_setting(350, "Maximum training steps; null for no limit.")
    learning_rate: PositiveFloat = define_setting(1e-4, "Adam's peak learning rate.")
    holdout: ProperFraction = define_setting(
        0.0, "Fraction of the source held out to select the best epoch by loss; 0 keeps the last."
    )


class NeighborsSettings(SettingsSection):
    encoder: str | None = define_setting(None, "A sentence encoder's name or directory; null for train.encoder.")
    grid: tuple[PositiveInt, ...] = define_setting(
        PAPER_KS, "The values of k that knn and weighted-knn search.", min_length=1
    )


class DecisionSettings(SettingsSection):
    precision: MetricGoal | None = define_setting(None, "Store a threshold that meets this precision on validation.")
    recall: MetricGoal | None = define_setting(None, "Store a threshold that meets this recall on validation.")

    @model_validator(mode="after")
    def _require_single_goal(self) -> Self:
        if self.precision and self.recall:
            raise ValueError(f"set precision or recall, not both; got precision={self.precision}, recall={self.recall}")
        return self


class TuneSettings(SettingsSection):
    trials: NonNegativeInt = define_setting(8, "Total trials per study; 0 disables tuning.")
    methods: tuple[str, ...] | None = define_setting(
        None, "Entries to tune; null for each built-in one that reads a range."
    )
    seed: Seed = define_setting(0, "Random seed of the search and of every trial.")
    objective: MetricName = define_setting("auroc", "The validation metric to optimize: auroc, loss, macro_f1 or f1.")
    cross_validate: bool = define_setting(
        False, "Score each trial on all labeled rows by 3-fold cross-validation, in place of the validation rows."
    )
    prune: bool = define_setting(True, "Prune unpromising trials.")
    confidence: ProperFraction = define_setting(
        0.95, "Fraction of validation resamples in which a trial must beat the defaults to replace them."
    )
    space: dict[str, SearchRange] = define_setting(
        {
            "auto.source_share": SearchRange(choices=(0.0, 0.25, 0.5, 0.75, 1.0)),
            "ot.k": SearchRange(choices=PAPER_KS),
            "ot.alpha": SearchRange(low=0.005, high=0.5, log=True),
            "ot.beta": SearchRange(low=2, high=50, log=True),
            "ot.epsilon": SearchRange(low=0.05, high=1, log=True),
            "ot.lambda": SearchRange(low=0.1, high=2, log=True),
        },
        "Any setting, with choices or with low, high and log. A method searches those that it reads.",
    )


class AnalysesSettings(SettingsSection):
    significance: bool = define_setting(True, "McNemar's exact test against seq-ft, and bootstrap intervals.")
    reference: str | None = define_setting(
        "auto", "The entry whose paired gain over each other entry is tested for significance."
    )
    hatecheck: bool = define_setting(False, "HateCheck on each model that keeps its weights.")
    classes: bool = define_setting(True, "F1 by class, confusion matrices and precision-recall curves.")
    timing: bool = define_setting(True, "Measure the time per epoch. Disable it on a shared machine.")
    voting: bool = define_setting(
        False, "Compare neighbor voting on sentence embeddings and on otnn's learned embeddings."
    )
    examples: NonNegativeInt = define_setting(0, "Test texts to show with their nearest source rows in both spaces.")
    ablation: bool = define_setting(False, "Train the sloss variants without the distance and without the label term.")
    label_counts: tuple[Annotated[int, Field(ge=10)], ...] = define_setting(
        (), "Values of split.size for a learning curve."
    )
    label_count_methods: tuple[str, ...] = define_setting(
        ("target-ft", "mixed-ft", *OTNN_VARIANTS), "The curve's methods."
    )
    ce_knn_ks: tuple[PositiveInt, ...] = define_setting((), "Values of ce_knn.k to compare.")
    pairs: tuple[Pair, ...] | None = define_setting(None, "Pairs that get the last three analyses' runs; null for all.")


class RegistrySettings(SettingsSection):
    methods: tuple[str, ...] | None = define_setting(
        None, "Methods that compete for registration and keep weights; null for all, of which the best two keep them."
    )
    prefix: str = define_setting("", "Prefix of each model's name, for a shared server.", pattern=r"^[\w.-]*$")
    texts: bool = define_setting(False, "Log your texts to MLflow: the report's examples, and a ce-knn model's source.")


class ComputeSettings(SettingsSection):
    workers: NonNegativeInt = define_setting(
        0, "Local Dask workers, each with a GPU or a share of the cores; 0 for one process."
    )
    scheduler: str | None = define_setting(None, "The address of a running Dask scheduler.")
    threads: PositiveInt | None = define_setting(
        None, "CPU threads for each run; null for the process's share of the cores."
    )
    checkpoint_seconds: NonNegativeFloat = define_setting(
        120.0, "Seconds between the checkpoints that a killed run resumes from."
    )


class Settings(SettingsSection):
    preset: str = define_setting(
        "own", "The preset that these values are based on. Change it with `otnn init --preset NAME`."
    )
    pairs: tuple[Pair, ...] = define_setting(
        (Pair(source="demo-forum", target="demo-chat"),),
        "Corpora to transfer from and to. A source may be a list.",
        min_length=1,
    )
    methods: tuple[MethodEntry, ...] = define_setting(
        ("auto", "constant"),
        "Each is a name, or {name, method, set} with setting overrides.",
        min_length=1,
        validate_default=True,
    )
    seeds: tuple[Seed, ...] = define_setting((0,), "One run of each pair and method for each seed.", min_length=1)
    cleaning: Literal["standard", "otnn-paper", "albert-paper", "none"] = define_setting(
        "standard", "standard (any language), otnn-paper, albert-paper or none. Saved with the model."
    )
    long_texts: Literal["auto", "windows", "truncate"] = define_setting(
        "auto", "windows (by sentence) or truncate. auto is windows, unless cleaning is a paper's style."
    )
    split: SplitSettings = SplitSettings()
    train: TrainSettings = TrainSettings()
    source_stage: SourceStageSettings = define_setting(
        SourceStageSettings(), "The first stage of auto, seq-ft, pretrand, ce-knn and albert-da."
    )
    auto: AutoSettings = AutoSettings()
    neighbors: NeighborsSettings = NeighborsSettings()
    ot: TransportSettings = define_setting(
        TransportSettings(), "The transport plan and the loss of the methods that pair source and target batches."
    )
    ce_knn: CeKnnSettings = CeKnnSettings()
    pretrand: PretRandSettings = PretRandSettings()
    cnn: CnnSettings = CnnSettings()
    custom: ProjectMethodSettings = define_setting(
        ProjectMethodSettings(), "Keyword arguments of `fit` in the project's own methods, by parameter name."
    )
    decision: DecisionSettings = define_setting(
        DecisionSettings(), "With neither goal, a model keeps its method's threshold."
    )
    tune: TuneSettings = TuneSettings()
    analyses: AnalysesSettings = AnalysesSettings()
    registry: RegistrySettings = RegistrySettings()
    compute: ComputeSettings = define_setting(ComputeSettings(), "Where the work runs.")

    @property
    def sentence_encoder_name(self) -> str:
        return self.neighbors.encoder or self.train.encoder

    @model_validator(mode="after")
    def _reject_duplicates(self) -> Self:
        names = [entry.name for entry in self.methods]
        for key, values in {"pairs": self.pairs, "methods": names, "seeds": self.seeds}.items():
            for value, count in Counter(values).items():
                if count > 1:
                    raise ValueError(f"{key} lists {value} twice")
        return self
