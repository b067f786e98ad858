"""File permission checks."""

import sys


def are_owner_only(*paths):
    """Return whether only the owner can access ``paths``. Windows has no mode bits, and uses the profile's ACL."""
    return sys.platform == "win32" or not any(path.stat().st_mode & 0o077 for path in paths)
