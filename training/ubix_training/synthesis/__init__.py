"""Augmentation, and simulated lesions and artifacts."""
