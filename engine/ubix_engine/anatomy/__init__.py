"""Retinal layers and lesions, their measurements, and their change between visits."""
