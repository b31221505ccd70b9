"""Checks a run against the user's own file on ONNX Runtime. Nothing here imports the compiler."""
