"""What the book's notebooks share. The experiments themselves are in the notebooks.

Read `design.py` for how one is declared, `results.py` for how it is run, and `claims.py` and
`verdicts.py` for how it is judged.
"""
