"""The implementation of ``ubix analyze``: scan discovery, worker processes, checkpoints and the CSV table."""
