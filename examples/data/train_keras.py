"""Trains a small classifier with Keras, on any of its backends: `python train_keras.py [IMAGE_FOLDER]`."""

import keras
from shapes import image_root
from stoker import data
from stoker.data import image

pipeline = (
    data.image_folder(image_root())
    .shuffle()
    .map(image.Decode(), on="image")
    .map(image.RandomResizedCrop(32), on="image")
    .map(image.ToTensor(channels_last=True), on="image")
    .map(image.Normalize(0.5, 0.25), on="image")
    .batch(32)
)
loader = pipeline.load(seed=0)

keras.utils.set_random_seed(0)
layers = keras.layers.Conv2D(16, 3, activation="relu"), keras.layers.GlobalAveragePooling2D()
model = keras.Sequential([*layers, keras.layers.Dense(len(pipeline.classes), activation="softmax")])
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
model.fit(loader.for_keras(x="image", y="label"), epochs=4, verbose=2)

loader.explain()
