"""Train a tiny, randomly initialised BERT on noisy synthetic sequences with Trainer."""

import argparse

import numpy as np
from datasets import Dataset
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.003)
parser.add_argument("--weight-decay", type=float, default=0.0)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=6)
args = parser.parse_args()

set_seed(0)
rng = np.random.default_rng(0)
tokens = rng.integers(1, 41, size=(600, 9))
# The label says whether most tokens are from the vocabulary's upper half. One in ten is wrong.
labels = ((tokens > 20).mean(axis=1) > 0.5) ^ (rng.random(len(tokens)) < 0.1)
data = Dataset.from_dict({"input_ids": tokens, "labels": labels.astype(int)})
data = data.train_test_split(test_size=0.3, seed=0)


def compute_metrics(prediction):
    return {"accuracy": (prediction.predictions.argmax(axis=1) == prediction.label_ids).mean()}


config = BertConfig(
    vocab_size=41,
    hidden_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=64,
    max_position_embeddings=16,
)
trainer = Trainer(
    model=BertForSequenceClassification(config),
    args=TrainingArguments(
        output_dir="output",
        learning_rate=args.lr,
        weight_decay=args.weight_decay,
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=args.batch_size,
        num_train_epochs=args.epochs,
        eval_strategy="epoch",
        logging_steps=10,
        seed=0,
    ),
    train_dataset=data["train"],
    eval_dataset=data["test"],
    compute_metrics=compute_metrics,
)

trainer.log_metrics("train", trainer.train().metrics)
trainer.save_state()

metrics = trainer.evaluate()
trainer.log_metrics("eval", metrics)
trainer.save_metrics("eval", metrics)
