"""The code that runs inside the owner's program. It needs only Python 3.8 and PyTorch 2.1.

rdna1fix copies this package as `rdna1fix_inside`, and adds profiles/hook.py and probes/overlay.py.
"""
