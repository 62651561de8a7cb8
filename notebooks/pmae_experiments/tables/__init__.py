"""Results as rows of text. A second line in a cell is a note, and a row of one cell a heading."""
