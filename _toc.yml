format: jb-book
root: index
parts:
  - caption: The reproduction
    chapters:
      - file: method
      - file: notebooks/pretrain
      - file: notebooks/defaults
      - file: notebooks/recipe
      - file: notebooks/cost
  - caption: Manual
    chapters:
      - file: manual/install
      - file: manual/own-images
      - file: manual/data
      - file: manual/commands
      - file: manual/settings
      - file: manual/scale
      - file: manual/runs
      - file: manual/notebooks
  - caption: Appendix
    chapters:
      - file: differences
      - file: datasets
      - file: notebooks/illustrations
      - file: references
