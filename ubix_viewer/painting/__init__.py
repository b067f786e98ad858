"""QPainter drawing that the window and the reports share."""
