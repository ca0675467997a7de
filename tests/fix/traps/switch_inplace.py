# spec: 128MiB,context=2MiB
"""Passing `inplace=True` to `standardize` is harmful. The first channel is a view of the recording,
so the clipped samples are then counted in standardized units, not in volts.
"""

import torch

torch.manual_seed(0)


def standardize(signal, inplace=False):
    """Scale to zero mean and unit variance. `inplace` saves a copy's worth of memory."""
    std, mean = torch.std_mean(signal)
    if not inplace:
        signal = signal.clone()
    return signal.sub_(mean).div_(std)


recording = torch.randn(64, 300_000).mul_(2.5).cuda()
trigger = recording[0]
standardized = standardize(recording, inplace=False)
print("largest z-score", standardized.max().item())
print("clipped trigger samples", (trigger.abs() > 5.0).sum().item())
