"""Detection of classes whose meaning has changed since a model was trained."""

from otnn.core.labels import LabelSchema
from otnn.errors import OtnnError


def map_unchanged_classes(model_labels: LabelSchema, corpus_labels: LabelSchema, model_title: str) -> list[int]:
    """Return the corpus's class index for each of the model's classes.

    Raises:
        OtnnError: The classes do not correspond, a label has moved to another class, or no label of a harmful class
            remains. Scores on the corpus would then measure another task than the one that the model learned.
    """
    prefix = f"The classes have changed since {model_title} was trained"
    class_mapping = model_labels.map_classes_to(corpus_labels)
    if class_mapping is None:
        raise OtnnError(f"{prefix}: from {', '.join(model_labels.names)} to {', '.join(corpus_labels.names)}.")

    member_groups = model_labels.members or tuple((name,) for name in model_labels.names)
    for name, members, expected_index in zip(model_labels.names, member_groups, class_mapping, strict=True):
        indices = {label: index for label in members if (index := corpus_labels.find_class_index(label)) is not None}
        for label, index in indices.items():
            if index != expected_index:
                side = "harmful" if name in model_labels.harmful else "harmless"
                raise OtnnError(f"{prefix}: '{label}' was {side}, and is now in '{corpus_labels.names[index]}'.")
        if not indices and name in model_labels.harmful:
            raise OtnnError(f"{prefix}: it flags '{name}', which the corpus no longer has.")
    return class_mapping


def list_new_harmful_labels(model_labels: LabelSchema, corpus_labels: LabelSchema) -> list[str]:
    """Return the corpus's harmful labels that the model has no class for."""
    return [
        label
        for name, members in zip(corpus_labels.names, corpus_labels.members, strict=False)
        for label in members
        if name in corpus_labels.harmful and model_labels.find_class_index(label) is None
    ]
