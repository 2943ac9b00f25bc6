"""The JSON view of an audit. It is apart from the terminal's, so that it need not import rich."""

from rdna1fix import codec
from rdna1fix.diagnosis.audit import Audit, Row

NOT_PROOF = (
    "None found is not proof of safety: gfx1030 code differs from RDNA1's in other ways too."
)


def _library(row: Row) -> dict[str, object]:
    library = row.library
    entry = {
        "path": library.path,
        "targets": list(library.targets),
        "role": library.role,
        "needed": row.needed,
        "bundles": codec.to_json(library.bundles),
        "verdicts": codec.to_json(row.verdicts),
        "error": library.problem,
        "note": library.note,
    }
    return entry | ({"hazards": codec.to_json(row.hazards)} if row.hazards else {})


def audit_json(audit: Audit) -> dict[str, object]:
    """The audit for scripts."""
    return {
        "ok": audit.exit_code == 0,
        "targets": list(audit.targets),
        "libraries": [_library(row) for row in audit.rows],
        "notes": [NOT_PROOF] if any(row.hazards for row in audit.rows) else [],
    }
