"""What the book's notebooks share. The experiments, and their analysis, are in the notebooks.

`runs.py` takes configs to a DataFrame, and `comparing.py` compares two methods in it.
"""
