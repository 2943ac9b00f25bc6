"""Train a model on made-up data: `python models.py NAME DEVICE fp32|amp|tf32 STEPS [BATCH]`.

It prints the last loss, a checksum of the weights, and the seconds of each step, as JSON.
"""

import json
import resource
import sys
import time

import torch
from torch import nn
from torch.nn import functional as F

NAME, DEVICE, PRECISION, STEPS = *sys.argv[1:4], int(sys.argv[4])
BATCH = int(sys.argv[5]) if sys.argv[5:] else 8


def classifier(name):
    import torchvision

    model = torchvision.models.get_model(name)
    images, labels = torch.randn(BATCH, 3, 224, 224), torch.randint(1000, (BATCH,))
    return model, lambda: F.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))


def lstm():
    parts = [nn.Embedding(1000, 128), nn.LSTM(128, 256, 2, batch_first=True), nn.Linear(256, 1000)]
    words = torch.randint(1000, (BATCH, 65)).to(DEVICE)

    def loss():
        guess = parts[2](parts[1](parts[0](words[:, :-1]))[0])
        return F.cross_entropy(guess.flatten(0, 1), words[:, 1:].flatten())

    return nn.ModuleList(parts), loss


def gru_with_ctc():
    parts = [nn.GRU(40, 128, 2, bidirectional=True), nn.RMSNorm(256), nn.Linear(256, 29)]
    sound, letters = torch.randn(100, BATCH, 40), torch.randint(1, 29, (BATCH, 20))
    lengths = torch.full([BATCH], 100), torch.full([BATCH], 20)

    def loss():
        scores = parts[2](parts[1](parts[0](sound.to(DEVICE))[0].float())).log_softmax(-1)
        return F.ctc_loss(scores, letters.to(DEVICE), *lengths)

    return nn.ModuleList(parts), loss


def text_model(name):
    import transformers

    if name == "bert":
        model = transformers.BertForMaskedLM(transformers.BertConfig(num_hidden_layers=3))
    else:
        config = transformers.T5Config(num_layers=2, decoder_start_token_id=0)
        model = transformers.T5ForConditionalGeneration(config)
    words, mask = torch.randint(8000, (BATCH, 64)).to(DEVICE), torch.ones(BATCH, 64).to(DEVICE)
    mask[0, 40:] = 0
    return model, lambda: model(words, attention_mask=mask, labels=words).loss


def language_model():
    import transformers

    sizes = dict(hidden_size=256, intermediate_size=688, num_attention_heads=4, vocab_size=8000)
    config = transformers.LlamaConfig(num_hidden_layers=4, num_key_value_heads=2, **sizes)
    model, words = (
        transformers.LlamaForCausalLM(config),
        torch.randint(8000, (BATCH, 128)).to(DEVICE),
    )
    return model, lambda: model(words, labels=words).loss


def yolo():
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo11n.yaml", verbose=False)
    model.args, count = get_cfg(), 3 * BATCH
    boxes = torch.rand(count, 4) * 0.3 + torch.tensor([0.35, 0.35, 0.1, 0.1])
    batch = dict(
        img=torch.rand(BATCH, 3, 320, 320),
        bboxes=boxes,
        batch_idx=(torch.arange(count) // 3).float(),
        cls=torch.randint(80, (count, 1)).float(),
    )
    batch = {name: value.to(DEVICE) for name, value in batch.items()}
    return model, lambda: model(batch)[0].sum() / BATCH


def unet():
    from diffusers import UNet2DConditionModel

    blocks = dict(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )
    model = UNet2DConditionModel(block_out_channels=(128, 256), cross_attention_dim=256, **blocks)
    given = [
        torch.randn(BATCH, 4, 32, 32),
        torch.randint(1000, (BATCH,)),
        torch.randn(BATCH, 77, 256),
    ]
    noisy, times, text = (one.to(DEVICE) for one in given)
    return model, lambda: F.mse_loss(model(noisy, times, text).sample.float(), noisy)


torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = PRECISION == "tf32"
own = {"lstm": lstm, "llama": language_model, "yolo": yolo, "unet": unet, "gru": gru_with_ctc}
own |= {"bert": lambda: text_model("bert"), "t5": lambda: text_model("t5")}
model, loss_of = own[NAME]() if NAME in own else classifier(NAME)
model.to(DEVICE).train()
optimizer = (
    torch.optim.SGD(model.parameters(), 0.01, 0.9)
    if NAME in ("resnet50", "yolo")
    else torch.optim.AdamW(model.parameters(), 1e-4)
)
scaler = torch.amp.GradScaler(DEVICE, init_scale=256, enabled=PRECISION == "amp")
seconds = []
for _ in range(STEPS):
    began = time.perf_counter()
    optimizer.zero_grad()
    with torch.autocast(DEVICE, torch.float16, enabled=PRECISION == "amp"):
        loss = loss_of()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    loss.item()
    seconds.append(time.perf_counter() - began)
weights = sum(one.detach().cpu().double().sum().item() for one in model.parameters())
memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print("result", json.dumps(dict(loss=loss.item(), weights=weights, seconds=seconds, memory=memory)))
