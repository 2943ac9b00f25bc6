"""Secrets in the forms that people paste, and words that only look like them."""

import pytest

from rdna1fix.credentials import without_secrets
from rdna1fix.faults.scan import scan

FORMS = [
    "--hf-token {}",
    "--api_key={}",
    "--password '{} and {}'",
    "--gradio-auth anna:{}",
    "--token  {}",
    "llama-server -hft {}",
    "['python', 'a.py', '--token', '{}']",
    '["--api-key","{}"]',
    '{{"token": "{}"}}',
    '{{"apiKey":"{}"}}',
    '{{"accessToken" : "{}"}}',
    r"{{\"client_secret\": \"{}\"}}",
    "{{'password': 'a {} b', 'token': '{}'}}",
    'password = "{}"',
    'password = "a\\"{}"',
    "token = '{}'",
    'api_key: str = "{}"',
    "login(token='{}')",
    'wandb.login(key="{}")',
    'os.environ["HF_TOKEN"] = "{}"',
    'os.environ.setdefault("HF_TOKEN", "{}")',
    "token: {}",
    "  hf_token:   {}",
    "- WEBUI_SECRET_KEY={}",
    "DB_PASS={}&{}",
    "AWS_SECRET_ACCESS_KEY = {}",
    "passphrase: '{}",
    "password = \u201c{}\u201d",
    "set -gx HF_TOKEN {}",
    "ENV HF_TOKEN {}",
    '$Env:OPENAI_API_KEY = "{}"',
    "curl -u anna:{} host.example",
    "-H 'x-api-key: {}'",
    "authorization: bearer {}",
    "Cookie: a=1; session={}",
    "the token password={}",
]
SECRET = "Zq8hunter2"


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_hidden(form):
    hidden = without_secrets(f"Error: {form.format(SECRET, SECRET)}\nthe next line")
    assert "hunter" not in hidden
    assert hidden.endswith("\nthe next line")
    assert without_secrets(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "--max-tokens 20",
        "--pad_token x",
        "print_info: BOS token        = 1 '<s>'",
        "use_auth_token=True",
        "TOKENIZERS_PARALLELISM=false",
        "SyntaxError: unexpected token: x",
        "3.1 ms per token, 9 tokens a second",
        "Enter the password that you chose.",
        "author: anna",
        "if token == last:",
    ],
)
def test_what_is_no_secret_stays(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("filler", range(120, 170, 3))
def test_cutting_a_long_line_does_not_part_a_secret_from_its_name(filler):
    line = f"run {'a ' * 99}--token {SECRET} {'b' * filler} Segmentation fault {'c' * 2 * filler}"
    line += f" password = '{SECRET} {SECRET}'"
    (event,) = scan([line.encode()], "log")
    assert "Segmentation fault" in event.text
    assert "hunter" not in event.text
