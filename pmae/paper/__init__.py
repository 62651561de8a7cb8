"""The experiments of the PMAE paper: which runs they need, and what those say of its claims.

Read `design.py` for the experiments, `study.py` for their runs, and `claims.py` for the verdicts.
"""
