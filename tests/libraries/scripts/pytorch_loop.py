"""Train a classifier on noisy synthetic data with a plain PyTorch loop."""

import argparse
import json
from pathlib import Path

import torch
from sklearn.datasets import make_classification
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.002)
parser.add_argument("--hidden", type=int, default=128)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument(
    "--style",
    choices=["mnist", "quickstart", "tqdm"],
    default="mnist",
    help="report as PyTorch's MNIST example does, as its quickstart does, or in a tqdm bar",
)
args = parser.parse_args()

torch.manual_seed(0)
x, y = make_classification(n_samples=900, n_informative=6, flip_y=0.25, random_state=0)
x, y = torch.tensor(x, dtype=torch.float32), torch.tensor(y)
train_set, test_set = TensorDataset(x[:640], y[:640]), TensorDataset(x[640:], y[640:])
train_loader = DataLoader(train_set, args.batch_size, shuffle=True)

model = nn.Sequential(
    nn.Linear(20, args.hidden),
    nn.ReLU(),
    nn.Linear(args.hidden, args.hidden),
    nn.ReLU(),
    nn.Linear(args.hidden, 2),
)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
history = {"loss": [], "accuracy": []}


def step(features, labels):
    model.train()
    optimizer.zero_grad()
    loss = criterion(model(features), labels)
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def evaluate():
    model.eval()
    features, labels = test_set.tensors
    logits = model(features)
    loss = criterion(logits, labels).item()
    accuracy = (logits.argmax(dim=1) == labels).sum().item() / len(labels)
    history["loss"].append(loss)
    history["accuracy"].append(accuracy)
    return loss, accuracy


def mnist_epoch(epoch):
    for index, batch in enumerate(train_loader):
        loss = step(*batch)
        if index % 5 == 0:
            seen, size = index * args.batch_size, len(train_set)
            print(f"Train Epoch: {epoch} [{seen}/{size} ({seen / size:.0%})]\tLoss: {loss:.6f}")
    loss, accuracy = evaluate()
    right = f"{round(accuracy * len(test_set))}/{len(test_set)}"
    print(f"\nTest set: Average loss: {loss:.4f}, Accuracy: {right} ({accuracy:.0%})\n")


def quickstart_epoch(epoch):
    print(f"Epoch {epoch}\n{'-' * 31}")
    for index, batch in enumerate(train_loader):
        loss = step(*batch)
        if index % 5 == 0:
            print(f"loss: {loss:.6f}  [{(index + 1) * args.batch_size:5}/{len(train_set):5}]")
    loss, accuracy = evaluate()
    print(f"Test Error: \n Accuracy: {accuracy:.1%}, Avg loss: {loss:.6f} \n")


def tqdm_epoch(epoch):
    from tqdm import tqdm

    with tqdm(total=len(train_loader), desc=f"Epoch {epoch}/{args.epochs}") as bar:
        for batch in train_loader:
            loss = step(*batch)
            bar.set_postfix(loss=loss)
            bar.update()
        val_loss, val_acc = evaluate()
        bar.set_postfix(loss=loss, val_loss=val_loss, val_acc=val_acc)


run_epoch = {"mnist": mnist_epoch, "quickstart": quickstart_epoch, "tqdm": tqdm_epoch}[args.style]
for epoch in range(1, args.epochs + 1):
    run_epoch(epoch)
print("Done!")

Path("history.json").write_text(json.dumps(history))
