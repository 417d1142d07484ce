"""Holds every use of something that Salt does not promise.

Each module names the tests, marked ``internals``, that pin it on every supported release.
"""
