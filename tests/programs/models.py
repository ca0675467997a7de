"""Models and data for the tests of causes. Each is made on the meta device, which is quick."""

import torch
from torch import nn


def mlp(width, depth, classes=10):
    with torch.device("meta"):
        layers = [part for _ in range(depth) for part in (nn.Linear(width, width), nn.ReLU())]
        return nn.Sequential(*layers, nn.Linear(width, classes))


def convnet(channels=64, depth=4):
    with torch.device("meta"):
        layers = [nn.Conv2d(3, channels, 3, padding=1)]
        for _ in range(depth):
            layers += [nn.BatchNorm2d(channels), nn.ReLU(), nn.Conv2d(channels, channels, 3, 1, 1)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def encoder(width=512, depth=4):
    with torch.device("meta"):
        layer = nn.TransformerEncoderLayer(width, 8, batch_first=True)
        return nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)


def bert(head, **config):
    import transformers

    with torch.device("cuda"):
        return getattr(transformers, f"BertFor{head}")(transformers.BertConfig(**config))
