"""Profiles, the hook that applies them inside a program, and running a program under one."""
