"""Metrics, calibration and statistical tests, as plain functions of arrays."""
