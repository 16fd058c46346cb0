"""Seeded regressions of the RTL and the scheduler. docs/regressions.md describes them."""
