"""Show a profile as JSON, and say how to use it."""

from rdna1fix import codec
from rdna1fix.profiles.changes import Changes
from rdna1fix.profiles.saved import Profile
from rdna1fix.report.layout import Block, commands


def profile_json(profile: Profile) -> dict[str, object]:
    """Return the profile with all its fields."""
    document: dict[str, object] = codec.to_json(profile)
    return document


def env_json(profile: Profile, changes: Changes, warnings: list[str]) -> dict[str, object]:
    """Return the JSON of `env`."""
    return {
        "python": profile.setup.python,
        "set": dict(changes.variables),
        "unset": list(changes.unset),
        "prepend": dict(changes.prepend),
        "warnings": warnings,
        "profile": profile_json(profile),
    }


def usage_view(profile: Profile) -> Block:
    """Say how to start a program under a profile that has no link."""
    if profile.setup.rocm:
        return [
            "It holds for programs that use these same libraries. Start yours under it:",
            *commands(["rdna1fix run -- your_program"]),
            "Or put this shell under the profile:",
            *commands(['eval "$(rdna1fix env)"']),
        ]
    return [
        "Run your program under the saved profile:",
        *commands(["rdna1fix run -- python your_program.py"]),
        f"That uses {profile.setup.python}. Or put this shell under the profile:",
        *commands(['eval "$(rdna1fix env)"']),
    ]
