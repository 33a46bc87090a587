"""`otnn explain`."""

from otnn.cli.tables import format_excerpt, print_table
from otnn.errors import OtnnError
from otnn.loading import load
from otnn.progress import ProgressBar
from otnn.project.explanation import iterate_corpus_neighbors
from otnn.project.paths import Project


def run_explain(model: str, text: str, k: int) -> None:
    if k < 1:
        raise OtnnError(f"-k must be at least 1; got {k}.")
    project = Project.find_current()
    loaded_model = load(model)
    corpus_neighbors = iterate_corpus_neighbors(project, loaded_model, text, k, ProgressBar())

    prediction = loaded_model.classify([text])
    print(f"{loaded_model.labels.names[prediction.classes[0]]}, score {prediction.scores[0]:.3f}")
    for corpus, neighbors in corpus_neighbors:
        note = f" ({corpus.note})" if corpus.note else ""
        print(f"\nNearest in {corpus.name}{note}, by the model's embeddings:")
        rows = [[f"{cosine:.2f}", row.class_name, format_excerpt(row.text)] for row, cosine in neighbors]
        print_table(["cosine", "label", "text"], rows)
