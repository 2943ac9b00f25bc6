"""A double of llama-server and of `ollama serve`, with a made-up model and a made-up card.

The variable FAULT says what the card does wrong. Each start and request is noted in ~/record.jsonl.
tests/llm/test_real.py has the real programs.
"""

import json
import math
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ARGV, FAULT = sys.argv[1:], os.environ.get("FAULT", "")
CARD = os.environ.get("GPU", "AMD Radeon RX 5700 XT (RADV NAVI10)")
#: For each fault: how much probability goes to another token, and at which places it does so.
SHIFTS = {
    "wrong": (0.5, lambda prompt, place: True),
    "borderline": (0.15, lambda prompt, place: True),
    "long": (0.5, lambda prompt, place: place == 0 and len(prompt) > 2000),
    "single": (0.5, lambda prompt, place: place > 0),
}
loaded = {}


def note(**facts):
    with (Path.home() / "record.jsonl").open("a") as record:
        print(json.dumps(facts), file=record)


def likeliest(prompt, place, on_card):
    shift, applies = SHIFTS.get(FAULT, (0, None))
    shift = shift if on_card and shift and applies(prompt, place) else 0
    shares = [0.69 - shift, 0.3, 0.01 + shift]
    logs = [None if on_card and FAULT == "nan" else math.log(share) for share in shares]
    top = [{"id": n, "token": str(n), "logprob": log} for n, log in enumerate(logs)]
    return {"id": 0, "token": "0", "top_logprobs": top}


def generate(prompt, on_card):
    """Give the predictions and the tokens a second."""
    if on_card and FAULT == "hang":
        time.sleep(600)
    if on_card and FAULT in ("crash", "memory"):
        cause = "ErrorDeviceLost" if FAULT == "crash" else "ErrorOutOfDeviceMemory"
        print(f"vk::Queue::submit: {cause}", flush=True)
        os._exit(134)
    return [likeliest(prompt, place, on_card) for place in range(10)], 60 if on_card else 10


def llama_cpp(path, request):
    if path == "/health":
        return {}
    predictions, speed = generate(request["prompt"], uses_gpu())
    timings = {"prompt_per_second": speed * 10, "predicted_per_second": speed}
    return {"completion_probabilities": predictions, "timings": timings}


def ollama(path, request):
    if path != "/api/generate":
        has = {"/api/tags": [{"name": "small:latest", "size": 1000}], "/api/ps": loaded.values()}
        return {"models": list(has.get(path, ()))}
    name = request["model"]
    if request.get("keep_alive") == 0:
        return loaded.pop(name, {})
    on_card = uses_gpu() and request["options"].get("num_gpu") != 0
    loaded[name] = {"name": name, "size": 1000, "size_vram": 800 if on_card else 0}
    if "prompt" not in request:
        return {}
    predictions, speed = generate(request["prompt"], on_card)
    counts = {"prompt_eval_count": speed * 10, "eval_count": speed}
    return {"logprobs": predictions, "prompt_eval_duration": 1e9, "eval_duration": 1e9, **counts}


def uses_gpu():
    return CARD and "none" not in ARGV and not os.environ.get("OLLAMA_LLM_LIBRARY")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        note(path=self.path, request=request)
        answer = (ollama if ARGV == ["serve"] else llama_cpp)(self.path, request)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


def main():
    if "--list-devices" in ARGV:
        return print(f"Available devices:\n  Vulkan0: {CARD} (8176 MiB, 8000 MiB free)")
    note(argv=ARGV, pid=os.getpid(), env=dict(os.environ))
    if ARGV == ["serve"]:
        host, port = os.environ["OLLAMA_HOST"].split(":")
        took = f'library=Vulkan name=Vulkan0 description="{CARD}"' if uses_gpu() else "library=cpu"
        log = f'msg="inference compute" {took}'
    else:
        host, port = (ARGV[ARGV.index(name) + 1] for name in ("--host", "--port"))
        log = "loading model tensors\nCPU_Mapped model buffer size = 25.00 MiB\n"
        if uses_gpu():
            log += f"using device Vulkan0 ({CARD}) (0000:03:00.0) - 8000 MiB free\n"
            log += "offloaded 31/31 layers to GPU\nVulkan0 model buffer size = 75,00 MiB"
    server = HTTPServer((host, int(port)), Handler)
    print(log, flush=True)
    return server.serve_forever()


if __name__ == "__main__":
    main()
