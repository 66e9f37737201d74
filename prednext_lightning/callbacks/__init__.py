"""Observers of a run. They log and warn, and change nothing."""
