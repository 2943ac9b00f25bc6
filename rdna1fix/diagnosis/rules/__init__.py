"""Hold the rules, in a module for each subject.

Every public function of these modules is a rule. It takes a `Situation` and yields findings.
engine.py finds the rules by itself, so a helper function must be private.
"""
