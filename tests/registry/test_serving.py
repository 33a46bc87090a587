import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import requests
import synthetic_corpora
from workspace import find_free_port, wait_for_server

MALFORMED_BODIES = [
    b"{not json",
    b"{}",
    b'{"inputs": {"comment": ["a"]}}',
    b'{"inputs": {"text": [1, 2]}}',
    b'{"dataframe_records": [{"id": 1, "body": "a"}]}',
    b'{"inputs": [["a", "b"]]}',
    b'{"inputs": null}',
]
AMBIGUOUS_TEXTS = ["None", "N/A", "", "007", "idiot loser"]
"""pandas reads these as missing values, a blank line and a number, except for the last."""
TIMEOUT_SECONDS = 60


def measure_peak_memory(process):
    """Return the sum of the peak resident sizes of `process` and its children, in bytes."""
    processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    statuses = (Path(f"/proc/{child.pid}/status").read_text() for child in processes)
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses)


def test_served_champion_matches_predict_command(registered_workspace):
    workspace = registered_workspace
    workspace.get_mlflow_client().set_registered_model_alias("small", "champion", "2")
    texts = [text for text, _ in synthetic_corpora.generate_rows(30, 5)] + ["", "idiot \N{THUMBS UP SIGN} 007"]
    synthetic_corpora.write_labeled_csv(workspace.root / "new.csv", enumerate(texts), ("id", "text"))
    workspace.run_otnn("predict", "small", "new.csv", "--out", "out.csv")
    expected = synthetic_corpora.read_csv(workspace.root / "out.csv")
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"

    def request_predictions(payload):
        response = requests.post(f"{url}/invocations", json=payload, timeout=TIMEOUT_SECONDS)
        assert response.ok, response.text
        return response.json()["predictions"]

    def post_csv(body):
        return requests.post(f"{url}/invocations", body, headers={"Content-Type": "text/csv"}, timeout=TIMEOUT_SECONDS)

    command = ("mlflow", "models", "serve", "-m", "models:/small@champion", "--env-manager", "local", "--port", port)
    with workspace.start_command(*command) as process:
        wait_for_server(f"{url}/ping")
        with ThreadPoolExecutor(8) as executor:
            responses = executor.map(request_predictions, [{"inputs": [text]} for text in texts])
            rows = [row for (row,) in responses]
        assert [row["prediction"] for row in rows] == expected["prediction"].tolist()
        assert [row["score"] for row in rows] == pytest.approx(expected["score"].tolist(), abs=0.01)

        for body in MALFORMED_BODIES:
            headers = {"Content-Type": "application/json"}
            response = requests.post(f"{url}/invocations", body, headers=headers, timeout=TIMEOUT_SECONDS)
            assert response.status_code == 400, (body, response.text)

        column_payload = {"inputs": {"text": texts}}
        records_payload = {"dataframe_records": [{"id": 1, "text": text} for text in texts]}
        for payload in (column_payload, records_payload):
            assert [row["prediction"] for row in request_predictions(payload)] == expected["prediction"].tolist()

        expected_rows = request_predictions({"inputs": AMBIGUOUS_TEXTS})
        assert len({row["score"] for row in expected_rows}) >= 3
        for header, prefix in (("text", ""), ("id,text", "1,")):
            body = "".join([f"{header}\n", *(f"{prefix}{text}\n" for text in AMBIGUOUS_TEXTS)])
            assert post_csv(body).json()["predictions"] == expected_rows
        assert post_csv("text\nan unquoted, comma\n").status_code == 400
        nullable_texts = [text or None for text in AMBIGUOUS_TEXTS]
        records = [{"text": text} for text in nullable_texts]
        for payload in ({"inputs": nullable_texts}, {"instances": records}, {"dataframe_records": records}):
            assert request_predictions(payload) == expected_rows
        assert len(request_predictions({"dataframe_records": [{"text": "half an emoji \ud83d"}, {"text": "a"}]})) == 2

        if sys.platform == "linux":
            previous_peak = measure_peak_memory(process)
            # As an array of fixed-width strings, these texts take 480 MB.
            assert len(request_predictions({"inputs": ["kind"] * 1000 + ["kind " * 24_000]})) == 1001
            assert measure_peak_memory(process) - previous_peak < 200e6
