import lightning as L
import pytorch_lightning  # noqa: F401
import torch
import torch._dynamo  # An optimizer would import it in each fork.
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from noisy_data import x_train, x_valid, y_train, y_valid
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pykatib
from pykatib.callbacks import Lightning


class Classifier(L.LightningModule):
    def __init__(self, rate, is_scheduled):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2))
        self.record = {"curve": [], "training_curve": [], "trained": [], "rates": []}

    def loss(self, x, y):
        return nn.functional.cross_entropy(self.layers(x), y)

    def training_step(self, batch):
        loss = self.loss(*batch)
        self.log("loss", loss, prog_bar=True, on_epoch=True)
        self.log("both", -1.0)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(*batch), prog_bar=True, sync_dist=True)
        self.log("both", 1.0)

    def on_train_epoch_start(self):
        self.on_epoch(self.current_epoch + 1)
        self.record["trained"].append(self.current_epoch + 1)
        self.record["rates"].append(self.optimizers().param_groups[0]["lr"])

    def on_train_epoch_end(self):
        self.record["curve"].append(self.trainer.callback_metrics["val_loss"].item())
        self.record["training_curve"].append(self.trainer.callback_metrics["loss_epoch"].item())

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=self.hparams.rate)
        schedulers = torch.optim.lr_scheduler
        if self.hparams.is_scheduled:
            return [optimizer], [schedulers.CosineAnnealingLR(optimizer, self.trainer.max_epochs)]
        scheduler = schedulers.ReduceLROnPlateau(optimizer, factor=0.9, patience=1)
        return {"optimizer": optimizer, "lr_scheduler": scheduler, "monitor": "val_loss"}


def train(on_epoch, epochs=8, rate=0.05, patience=None, is_scheduled=False, more=(), **options):
    L.seed_everything(0)
    model = Classifier(rate, is_scheduled)
    model.on_epoch = on_epoch
    training = TensorDataset(torch.tensor(x_train), torch.tensor(y_train))
    valid = TensorDataset(torch.tensor(x_valid), torch.tensor(y_valid))
    stopping = [EarlyStopping("val_loss", patience=patience)] if patience else []
    callbacks = [Lightning(**options), *stopping]
    trainer = L.Trainer(**{"max_epochs": epochs, **dict(more)}, callbacks=callbacks, logger=False)
    trainer.fit(model, DataLoader(training, 32, shuffle=True), DataLoader(valid, 32))
    model.record["last"] = trainer.callback_metrics["val_loss"].item()
    if options.get("checkpoint") and trainer.is_global_zero:
        kept = Classifier.load_from_checkpoint(pykatib.trial_dir() / "model.ckpt", "cpu").eval()
        model.record["kept"] = kept.loss(*valid.tensors).item()
    return model.record


def train_and_test_the_best(on_epoch, folder, epochs, **options):
    L.seed_everything(0)
    model = Classifier(0.2, is_scheduled=False)
    model.on_epoch = on_epoch
    training = TensorDataset(torch.tensor(x_train), torch.tensor(y_train))
    valid = DataLoader(TensorDataset(torch.tensor(x_valid), torch.tensor(y_valid)), 64)
    best = ModelCheckpoint(folder, "best", monitor="epoch")  # So the earliest is the best.
    trainer = L.Trainer(max_epochs=epochs, callbacks=[Lightning(**options), best], logger=False)
    trainer.fit(model, DataLoader(training, 32), valid)
    path = best.best_model_path
    (result,) = trainer.validate(ckpt_path="best", dataloaders=valid)
    return model.record | {"best": result["val_loss"], "path": path}
