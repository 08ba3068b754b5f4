"""Fit a LightningModule on noisy synthetic data with a stock Trainer."""

import argparse

import lightning as L
import torch
from lightning.pytorch.loggers import CSVLogger
from sklearn.datasets import make_classification
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self, lr, hidden):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(
            nn.Linear(20, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 2),
        )

    def training_step(self, batch, batch_idx):
        features, labels = batch
        loss = nn.functional.cross_entropy(self.layers(features), labels)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        features, labels = batch
        logits = self.layers(features)
        self.log("val_loss", nn.functional.cross_entropy(logits, labels), prog_bar=True)
        self.log("val_acc", (logits.argmax(dim=1) == labels).float().mean(), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--hidden", type=int, default=128)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--epochs", type=int, default=6)
args = parser.parse_args()

L.seed_everything(0)
x, y = make_classification(n_samples=900, n_informative=6, flip_y=0.25, random_state=0)
x, y = torch.tensor(x, dtype=torch.float32), torch.tensor(y)
train_loader = DataLoader(TensorDataset(x[:640], y[:640]), args.batch_size, shuffle=True)
valid_loader = DataLoader(TensorDataset(x[640:], y[640:]), args.batch_size)

trainer = L.Trainer(max_epochs=args.epochs, logger=CSVLogger("."))
trainer.fit(Classifier(args.lr, args.hidden), train_loader, valid_loader)
