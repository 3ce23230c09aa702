"""Seeded random graphs, checked against a float64 reference with error bounds."""
