"""One reader module per file format. Each has a `list_file(path)` function that returns its series."""
