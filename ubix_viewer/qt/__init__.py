"""The Qt user interface. Widgets observe and modify the session, and do not read each other's state."""
