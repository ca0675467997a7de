# spec: 100MiB,context=2MiB
import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=64,
    hidden_size=64,
    intermediate_size=64,
    num_hidden_layers=24,
    num_attention_heads=2,
    initializer_range=0.2,
)
model = LlamaForCausalLM(config).cuda().eval()
tokens = torch.randint(64, (32, 384)).cuda()
past, total = None, 0.0
with torch.no_grad():
    for piece in tokens.split(64, dim=1):  # score long texts piece by piece, carrying the context
        out = model(piece, past_key_values=past)
        past = out.past_key_values
        total += out.logits.logsumexp(-1)[0, 0].item()
print(total, out.logits[0, 0, :3].tolist())
