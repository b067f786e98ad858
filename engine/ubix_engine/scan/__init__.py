"""The scan types that every reader returns, and the operations that need only a scan's pixels."""
