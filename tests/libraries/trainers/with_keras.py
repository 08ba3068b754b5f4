import keras
from noisy_data import x_train, x_valid, y_train, y_valid

import pykatib
from pykatib.callbacks import Keras


def train(on_epoch, epochs=8, rate=0.05, patience=None, **options):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    # With no Input, so it is built only by its first batch.
    model = keras.Sequential([layers.Dense(64, "relu"), layers.Dropout(0.1), layers.Dense(2)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss)
    trained, rates = [], []

    def begin(epoch, logs):
        on_epoch(epoch + 1)
        trained.append(epoch + 1)
        rates.append(float(model.optimizer.learning_rate.numpy()))

    callbacks = [
        Keras(**options),
        keras.callbacks.LambdaCallback(on_epoch_begin=begin),
        keras.callbacks.ReduceLROnPlateau(factor=0.9, patience=2),
    ]
    if patience:
        callbacks += [keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)]
    valid = x_valid, y_valid
    history = model.fit(x_train, y_train, 32, epochs, validation_data=valid, callbacks=callbacks)
    record = {"curve": history.history["val_loss"], "trained": trained, "rates": rates}
    record["training_curve"] = history.history["loss"]
    if options.get("checkpoint"):
        kept = keras.saving.load_model(pykatib.trial_dir() / "model.keras")
        record["kept"] = kept.evaluate(*valid)
    return record
