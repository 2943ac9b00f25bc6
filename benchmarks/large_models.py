"""Run a large model with random weights, in fp16: `python large_models.py diffusion|llama DEVICE`.

The weights are made on the device, so that the program's own memory does not hide that of `check`.
"""

import json
import resource
import sys
import time

import torch

NAME, DEVICE = sys.argv[1:]


def diffusion():
    """One step of Stable Diffusion 1.5 at 512x512, and its VAE decode."""
    from diffusers import AutoencoderKL, UNet2DConditionModel

    unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    noisy, text = torch.randn(2, 4, 64, 64), torch.randn(2, 77, 768)
    return lambda: vae.decode(unet(noisy, 500, text).sample[:1]).sample


def llama():
    """100 tokens of a model with the shapes of Llama 3.2 1B."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, vocab_size=128256)
    heads = dict(num_attention_heads=32, num_key_value_heads=8)
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, tie_word_embeddings=True))
    prompt = torch.randint(100_000, (1, 64))
    return lambda: model.generate(prompt, min_new_tokens=100, max_new_tokens=100, do_sample=False)


torch.manual_seed(0)
torch.set_default_dtype(torch.float16)
with torch.device(DEVICE):
    work = {"diffusion": diffusion, "llama": llama}[NAME]()
began = time.perf_counter()
with torch.no_grad():
    work().cpu()
seconds = time.perf_counter() - began
memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print("result", json.dumps(dict(seconds=seconds, memory=memory)))
