"""The operations that the window and the command line share. This package does not import Qt."""
