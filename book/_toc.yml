# jupyter-book insists on this file. The contents are in ../_toc.yml, which _ext/pmae_book.py selects.
format: jb-book
root: index
