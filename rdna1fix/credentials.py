"""Take passwords and tokens out of text that is about to be shown or stored."""

import re

HIDDEN = "****"

_WORD = r"""[^\s"'\\&]{1,2000}"""
#: Such as `--hf_token ` or `--api-key=`, but not `--max-tokens` or `--pad_token`.
_OPTION = (
    r"(?<![\w-])--?(?:(?!(?:[\w-]{0,30}[_-])?(?:pad|eos|bos|unk|sep|mask|cls|placeholder|initializer)[_-])"
    r"[\w-]{0,30}[_-])?(?i:password|passwd|secret|token|(?:api|access|secret|wandb)[_-]?key|auth)"
    r"(?:=| (?!-))[\"']?"
)
#: What leads to a secret, and the secret. Bounds keep a long word from costing its square.
_SECRETS = re.compile(
    r"(?P<address>://)(?:[^\s/?#]{1,2000}|[^\s/:]{1,200}:(?!\d+[/\s])\S{1,2000})(?=@[\w\[])"
    r"|(?P<proxy>(?i:proxy)[=: ] ?[\"']?)(?!\w+://)[^\s/:]{1,200}:\S{1,2000}(?=@\w)"
    rf"|(?P<query>[?&][\w-]{{0,40}}(?i:token|key|secret|passw\w*|auth|sig\w*|credential)=){_WORD}"
    r"|(?P<named>(?:(?i:password|passwd|secret|api[_-]?key|(?:access|auth|hf)[_-]?token)|TOKEN|_KEY)"
    rf"[\"']?[=:] ?[\"']?|\btoken=|{_OPTION}){_WORD}"
    r"|(?P<header>\bBearer |Authorization[\"']?: [\"']?(?:Basic|[Tt]oken) )[\w.~+/=-]{6,2000}"
    r"|(?P<conda>(?<=\w)/t/)[\w-]{16,200}"
    r"|(?P<known>\b)(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-)[\w-]{20,400}"
)


def without_secrets(text: str) -> str:
    return _SECRETS.sub(lambda match: match[match.lastgroup or 0] + HIDDEN, text)
