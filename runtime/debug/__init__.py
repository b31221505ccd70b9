"""Seeing inside a run: a debugger, a trace, a listing, and the compiler's IRs."""
