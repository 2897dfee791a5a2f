"""Writes two of the manual's models, with random weights. It needs TensorFlow.

The other two in `models/` are what the code in docs/recipes.md writes.
"""

from pathlib import Path

import keras
import tensorflow as tf

FOLDER = Path(__file__).parent / "models"


def save(name: str, *layers: keras.Layer) -> None:
    model = keras.Sequential([keras.Input((32, 32, 3), batch_size=1), *layers], name=name)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    (FOLDER / f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    save(
        "segmenter",
        keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
        keras.layers.Conv2D(4, 1),
        keras.layers.Lambda(lambda scores: tf.argmax(scores, -1, tf.int32), name="label"),
    )
    save(
        "energy",
        keras.layers.Conv2D(4, 3),
        keras.layers.Lambda(keras.ops.square, name="square"),
        keras.layers.AveragePooling2D(2),
        keras.layers.Lambda(keras.ops.sqrt, name="root"),
    )
