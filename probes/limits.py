"""What counts as a decompression bomb, in logs, bundles and wheels alike."""

BOMB_BYTES = 256 << 20
BOMB_RATIO = 500


def is_bomb(unpacked: int, packed: int) -> bool:
    """Whether data is both large and packed far tighter than real code or a real log is."""
    return unpacked > BOMB_BYTES and unpacked > BOMB_RATIO * packed
