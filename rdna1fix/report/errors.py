"""Views of an expected failure."""

from rdna1fix.errors import Rdna1fixError
from rdna1fix.report.layout import BAD, COMMAND, Block, Paragraph, Verbatim, words


def error_view(error: Rdna1fixError) -> Block:
    """The cause, then the hint. An indented line of the hint is a command, and is not wrapped."""
    hint = (
        Verbatim(line, COMMAND) if line.startswith(" ") else Paragraph(line)
        for line in error.hint.splitlines()
    )
    return [Paragraph(words("Error: ", BAD) + words(error.message)), *hint]


def error_json(error: Rdna1fixError) -> dict[str, object]:
    """What `--json` prints in place of the report."""
    return {"error": {"message": error.message, "hint": error.hint, "exit": error.exit_code}}
