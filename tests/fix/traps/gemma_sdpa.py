# spec: 100MiB,context=2MiB
import torch
from transformers import AutoModelForCausalLM, Gemma2Config

torch.manual_seed(0)
config = Gemma2Config(
    vocab_size=64,
    hidden_size=64,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=4,
    head_dim=16,
    query_pre_attn_scalar=16,
    initializer_range=0.7,
)
# Gemma 2 caps its attention logits, which only the eager attention does.
model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").cuda().eval()
tokens = torch.randint(64, (1, 2048)).cuda()
with torch.no_grad():
    logits = model(tokens).logits
print(logits[0, -1, :4].tolist(), logits[0, -20:].argmax(-1).tolist())
