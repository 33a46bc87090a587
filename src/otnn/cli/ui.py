"""`otnn ui`."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from otnn.project.paths import Project
from otnn.project.tracking import open_project_store
from otnn.tracking.artifact_location import get_database_dialect
from otnn.tracking.ui import HOST, run_server, save_score_view
from otnn.tracking.versions import sync_version_links


def run_ui(port: int) -> None:
    """Print the link to the training runs. Unless a tracking server has them, serve the UI until interrupted."""
    with open_project_store(Project.find_enclosing(Path.cwd())) as store:
        sync_version_links(store)
        view_path = save_score_view(store)
        tracking_uri = store.client.tracking_uri

    if not get_database_dialect(tracking_uri):
        url = urlsplit(tracking_uri.rstrip("/"))
        url_without_credentials = url._replace(netloc=url.netloc.rpartition("@")[2])
        print(f"Training runs: {url_without_credentials.geturl()}{view_path}")
        return
    message = f"Training runs: http://{HOST}:{port}{view_path}\nPress Ctrl+C to stop."
    with suppress(KeyboardInterrupt):
        run_server(tracking_uri, port, on_ready=lambda: print(message, flush=True))
