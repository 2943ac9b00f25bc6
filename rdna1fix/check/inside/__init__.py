"""Watch and repair operators inside the owner's program, with Python 3.8 and PyTorch 2.1 or later.

rdna1fix copies this package as `rdna1fix_inside`, and adds profiles/hook.py and
probes/python/overlay.py.
"""
