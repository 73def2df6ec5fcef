"""Sharing a training step among devices and machines."""
