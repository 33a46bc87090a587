"""The transformers scripts that otnn's commands are timed against, each as a separate process.

python reference_script.py predict ENCODER DEVICE INPUT.csv OUTPUT.csv
python reference_script.py train ENCODER DEVICE INPUT.csv OUTPUT_DIRECTORY STEP_COUNT
"""

import sys

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline


def predict_file(encoder: str, device: str, input_path: str, output_path: str) -> None:
    rows = pd.read_csv(input_path)
    classifier = pipeline("text-classification", encoder, device=device)
    predictions = classifier(rows["text"].tolist(), truncation=True, max_length=128)
    rows.join(pd.DataFrame(predictions)).to_csv(output_path)


def train_model(encoder: str, device: str, input_path: str, output_directory: str, step_count: str) -> None:
    rows = pd.read_csv(input_path)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForSequenceClassification.from_pretrained(encoder).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step in range(int(step_count)):
        batch = rows.sample(32, random_state=step)
        inputs = tokenizer(batch["text"].tolist(), padding=True, truncation=True, max_length=128, return_tensors="pt")
        labels = torch.tensor(batch["label"].tolist(), device=device)
        model(**inputs.to(device), labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(output_directory)


if __name__ == "__main__":
    command_name, *arguments = sys.argv[1:]
    {"predict": predict_file, "train": train_model}[command_name](*arguments)
