"""Checks of a running server that take too long, or too quiet a machine, for a test."""
