"""Heidelberg Spectralis: the XML export, raw .vol files and .e2e archives."""
