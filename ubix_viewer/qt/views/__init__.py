"""Image views and plots."""
