"""Migration of scan digests: how releases 0.4.0 and 0.5.0 decoded the files that are now decoded differently.

The record stores gradings under a digest of the pixels, so it needs the old digests to find them again. All the old
algorithms are in this package, and none is in the readers.
"""

from ubix_engine.io.legacy_digests.decoding import LegacyDecoding
from ubix_engine.io.legacy_digests.lookup import iterate_legacy_decodings

__all__ = ["LegacyDecoding", "iterate_legacy_decodings"]
