"""Fusion through LRM: nests that run tile by tile, and hand each position's row of values on without storing it."""
