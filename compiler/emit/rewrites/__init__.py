"""Changes to the statements once all of them are written."""
