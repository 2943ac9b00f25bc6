"""Read the long text of each finding, which `explain` shows."""

from rdna1fix import resources
from rdna1fix.errors import BadInput
from rdna1fix.probes.programs import programs

_TEXTS = resources.PACKAGE / "diagnosis/texts"


def finding_ids() -> list[str]:
    """Return the ids of all findings, sorted."""
    return sorted(path.stem for path in _TEXTS.glob("*.md"))


def explanation(finding_id: str) -> str:
    """Return a finding's text in Markdown. It has a title, the text, and `## Sources`."""
    if finding_id not in finding_ids():
        import difflib  # here, so that `diagnose` starts without it

        near = difflib.get_close_matches(finding_id, [*finding_ids(), *programs()], 1, 0.6)
        guess = f"Did you mean {near[0]}? " if near else ""
        raise BadInput(
            f"No finding or program is called {finding_id!r}.",
            f"{guess}`rdna1fix explain` lists them.",
        )
    return (_TEXTS / f"{finding_id}.md").read_text(encoding="utf-8")


def title(finding_id: str) -> str:
    """Return the title of a finding's text. The id must be one that a rule gives."""
    text = (_TEXTS / f"{finding_id}.md").read_text(encoding="utf-8")
    return text.partition("\n")[0].removeprefix("# ")
