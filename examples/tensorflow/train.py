"""Train a digit classifier on several workers, and report on it through TensorBoard event files.

Nothing here knows about Katib. TF_CONFIG, which a TFJob sets, tells each worker who the others are;
without it, the script trains alone. It leaves model.keras in --model-dir, and goes on from the
checkpoint there if it is started again.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

SEED = 7
BATCH_PER_WORKER = 32


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learning-rate", type=float, default=0.05)
    parser.add_argument("--hidden-units", type=int, default=32)
    parser.add_argument("--activation", default="relu")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--log-dir", required=True, help="where to write event files")
    parser.add_argument("--model-dir", type=Path, default=".", help="a folder for all workers")
    return parser.parse_args()


def load_data() -> list[np.ndarray]:
    """Return training and held-out images, and their labels: 1,797 digits of 8 by 8 pixels."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    return train_test_split(images, labels, test_size=0.25, stratify=labels, random_state=SEED)


def evaluate(model: keras.Model, images: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    logits = model(images)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return {
        "accuracy": float(np.mean(np.argmax(logits, axis=1) == labels)),
        "loss": float(np.mean(losses)),
    }


def save_checkpoint(path: Path, variables: list[keras.Variable], epoch: int) -> None:
    # Written aside and then renamed, so that a kill never leaves half of one.
    draft = path.with_suffix(".draft.npz")
    np.savez(draft, *(variable.numpy() for variable in variables), epoch=epoch)
    draft.replace(path)


def load_checkpoint(path: Path, variables: list[keras.Variable]) -> int:
    """Restore the variables if there is a checkpoint, and return the number of epochs done."""
    if not path.exists():
        return 0
    with np.load(path) as saved:
        for number, variable in enumerate(variables):
            variable.assign(saved[f"arr_{number}"])
        return int(saved["epoch"])


@tf.function
def wait_for_all_workers(strategy: tf.distribute.Strategy) -> tf.Tensor:
    """Wait for all workers. One that leaves early looks to the others like one that crashed."""
    return strategy.reduce("sum", strategy.run(lambda: tf.constant(1.0)), axis=None)


def main() -> None:
    options = parse_arguments()
    # This waits for the other workers, and must come before any other use of TensorFlow.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    worker, workers = strategy.cluster_resolver.task_id or 0, strategy.num_replicas_in_sync
    print(f"Worker {worker} of {workers}")

    keras.utils.set_random_seed(SEED)
    train_images, held_out_images, train_labels, held_out_labels = load_data()
    with strategy.scope():
        hidden = keras.layers.Dense(options.hidden_units, options.activation)
        model = keras.Sequential([keras.Input([64]), hidden, keras.layers.Dense(10)])
        optimizer = keras.optimizers.SGD(options.learning_rate, momentum=0.9)
        optimizer.build(model.trainable_variables)
    checkpoint = options.model_dir / "checkpoint.npz"
    variables = [*model.variables, *optimizer.variables]
    epochs_done = load_checkpoint(checkpoint, variables)

    def learn(images: tf.Tensor, labels: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images))
            loss = tf.nn.compute_average_loss(losses)
        # The optimizer sums the workers' gradients, so all of them keep the same weights.
        optimizer.apply(tape.gradient(loss, model.trainable_variables))

    @tf.function
    def train_step(images: tf.Tensor, labels: tf.Tensor) -> None:
        strategy.run(learn, (images, labels))

    # The workers' results are the same, so only the first reports and saves them.
    is_reporter = worker == 0
    events = tf.summary.create_file_writer(options.log_dir) if is_reporter else None
    steps = len(train_images) // (workers * BATCH_PER_WORKER)
    for epoch in range(epochs_done + 1, options.epochs + 1):
        # All workers shuffle alike, and each takes its own share of every batch.
        shuffler = np.random.default_rng([SEED, epoch])
        order = shuffler.permutation(len(train_images))[: steps * workers * BATCH_PER_WORKER]
        for batch in order.reshape(steps, workers, BATCH_PER_WORKER)[:, worker]:
            train_step(train_images[batch], train_labels[batch])
        metrics = evaluate(model, held_out_images, held_out_labels)
        if events:
            with events.as_default(step=epoch):
                for name, value in metrics.items():
                    tf.summary.scalar(name, value)
            events.flush()
            save_checkpoint(checkpoint, variables, epoch)
        print(f"Epoch {epoch}: accuracy {metrics['accuracy']:.6f}, loss {metrics['loss']:.6f}")
    print(f"Final accuracy: {evaluate(model, held_out_images, held_out_labels)['accuracy']:.6f}")
    if is_reporter:
        model.save(options.model_dir / "model.keras")
    wait_for_all_workers(strategy)


if __name__ == "__main__":
    main()
