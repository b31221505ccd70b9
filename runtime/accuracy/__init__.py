"""Quantizing a model, and measuring what that cost."""
