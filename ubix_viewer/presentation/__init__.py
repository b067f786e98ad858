"""The text and plot data that the window, the commands and the reports share. No module here imports Qt."""
