# spec: 120MiB,context=2MiB
import torch
import torch.nn as nn

torch.manual_seed(0)
attention = nn.MultiheadAttention(32, 8, batch_first=True).cuda().eval()
x = torch.randn(1, 2048, 32).cuda()
memory = torch.randn(1, 2048, 32).cuda()
with torch.no_grad():
    out, weights = attention(x, memory, memory)
torch.save({"output": out, "alignment": weights}, "result.pt")
print("alignment:", type(torch.load("result.pt")["alignment"]).__name__)
