"""DICOM networking with a PACS: query OCT studies, retrieve them, and store reports.

Every call blocks. Its optional ``on_poll`` callback runs about ten times a second on another thread, and cancels the
call by raising :class:`~ubix_engine.errors.CancelledError`.
"""
