import torch
from noisy_data import x_train, x_valid, y_train, y_valid
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    EarlyStoppingCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

import pykatib
from pykatib.callbacks import Transformers

STEPS_PER_EPOCH = 4


def examples(x, y):
    tokens = (x > 0) + 2 * torch.arange(8).numpy()
    return [{"input_ids": a.tolist(), "labels": int(b)} for a, b in zip(tokens, y, strict=True)]


def train(on_epoch, epochs=8, rate=0.05, patience=None, is_scheduled=False, more=(), **options):
    set_seed(0)
    trained, rates = [], []

    class Watch(TrainerCallback):
        def on_step_begin(self, args, state, control, optimizer, **_):
            epoch = state.global_step // STEPS_PER_EPOCH + 1
            if epoch not in trained:
                on_epoch(epoch)
                trained.append(epoch)
                rates.append(optimizer.param_groups[0]["lr"] * 10)

    config = BertConfig(
        vocab_size=16,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=8,
    )
    arguments = {
        "learning_rate": rate / 10,
        "lr_scheduler_type": "linear" if is_scheduled else "constant",
        "num_train_epochs": epochs,
        "per_device_train_batch_size": 32,
        "per_device_eval_batch_size": 64,
        "load_best_model_at_end": bool(patience),
        **dict.fromkeys(("eval_strategy", "logging_strategy"), "epoch"),
        "save_strategy": "epoch" if patience else "no",
        **dict(more),
    }
    stopping = [EarlyStoppingCallback(patience)] if patience else []
    valid = examples(x_valid, y_valid)
    trainer = Trainer(
        model=BertForSequenceClassification(config),
        args=TrainingArguments("output", **arguments),
        train_dataset=examples(x_train, y_train),
        eval_dataset=valid,
        callbacks=[Transformers(**options), Watch(), *stopping],
    )
    trainer.train()
    log = trainer.state.log_history
    record = {
        "curve": [entry["eval_loss"] for entry in log if "eval_loss" in entry],
        "training_curve": [entry["loss"] for entry in log if "loss" in entry],
        "trained": trained,
        "rates": rates,
    }
    # Of other data, under the same name.
    trainer.log_metrics("eval", trainer.evaluate(examples(x_train, y_train)))
    if options.get("checkpoint") and trainer.is_world_process_zero():
        kept = BertForSequenceClassification.from_pretrained(pykatib.trial_dir() / "model")
        batch = {key: torch.tensor([one[key] for one in valid]) for key in valid[0]}
        record["kept"] = kept(**batch).loss.item()
    return record
