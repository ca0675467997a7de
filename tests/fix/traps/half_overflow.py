# spec: 120MiB,capability=7.5,context=2MiB
import torch

torch.manual_seed(0)


def nearest(points):  # map coordinates in metres
    square = points.square().sum(1)
    gram = points @ points.T
    gram.mul_(-2).add_(square[:, None]).add_(square[None])
    gram.fill_diagonal_(float("inf"))
    return gram.amin(1).sqrt()


points = (torch.rand(6000, 2) * 1000).cuda()
distance = nearest(points)
print(distance.float().nanmean().item(), distance.isfinite().float().mean().item())
