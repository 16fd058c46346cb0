"""Estimates of latency and resources, for one architecture or for many."""
