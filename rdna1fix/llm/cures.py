"""The settings that owners report as cures for wrong output on Vulkan."""

from rdna1fix.frozen import frozen

_LLAMA_CPP = "https://github.com/ggml-org/llama.cpp/issues"


@frozen
class Cure:
    """A variable to set. ollama reads the same one as llama.cpp, unless `for_ollama` is given."""

    setting: str
    effect: str
    source: str
    for_ollama: str = ""

    def setting_for(self, program: str) -> str:
        if program == "ollama" and self.for_ollama:
            return self.for_ollama
        return self.setting


#: None of these reports is from an RDNA1 card.
CURES = (
    Cure(
        "LLAMA_ARG_FLASH_ATTN=off",
        "Turns flash attention off",
        "https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/989",
        for_ollama="OLLAMA_FLASH_ATTENTION=0",
    ),
    Cure("GGML_VK_DISABLE_MMVQ=1", "Takes other kernels for single tokens", f"{_LLAMA_CPP}/27007"),
    Cure("GGML_VK_DISABLE_ASYNC=1", "Waits for the card after each step", f"{_LLAMA_CPP}/23827"),
)

#: What the reports from RDNA1 cards have in common.
OTHER_VERSION = (
    "On RDNA1, owners have traced wrong output to single releases of llama.cpp, which ollama is "
    f"built on ({_LLAMA_CPP}/10710, {_LLAMA_CPP}/15846). So also try a newer or an older version, "
    "and another quantisation of the model."
)
