"""Short checksums of training texts, which show the side that a text was on but not its words."""

import zlib
from collections.abc import Iterable

from kmatch.data.pairs import Pairs
from kmatch.formats.cells import folded
from kmatch.storage.metadata import SideChecksums

_SAMPLE_PAIRS = 2000
_CHECKSUM_BITS = 20  # Exports carry the checksums, so they must be too short to identify a text.


def side_checksums(pairs: Pairs) -> SideChecksums:
    """Returns the checksums of each side of an evenly spaced sample of `pairs`.

    An FAQ's entries recur in many pairs, so the sample holds most of them.
    """
    sample = map(pairs.texts, range(0, len(pairs), len(pairs) // _SAMPLE_PAIRS + 1))
    text_a, text_b = zip(*sample, strict=True)
    return {"text_a": sorted(checksums(text_a)), "text_b": sorted(checksums(text_b))}


def checksums(texts: Iterable[str]) -> set[int]:
    """Returns the distinct checksums of `texts`, which ignore case and spacing."""
    return {zlib.crc32(folded(text).encode(errors="ignore")) % 2**_CHECKSUM_BITS for text in texts}
