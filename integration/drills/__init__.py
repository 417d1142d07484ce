"""Faults at any size: integration/faults.py runs them in full, and test_faults.py a slice."""
