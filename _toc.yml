format: jb-book
root: index
parts:
  - caption: The reproduction
    chapters:
      - file: notebooks/from_scratch
      - file: method
      - file: notebooks/protocol
      - file: notebooks/main_results
      - file: notebooks/masking_ratio
      - file: notebooks/training_curves
      - file: notebooks/pixel_vs_pc_target
      - file: notebooks/kernel_pca
      - file: notebooks/other_bases
      - file: notebooks/cropped_scoring
      - file: notebooks/scaling
      - file: notebooks/paper_scale
      - file: notebooks/low_baseline
      - file: objects
      - file: notebooks/object_masking
      - file: notebooks/visual_prompting
      - file: notebooks/precision
      - file: limits
  - caption: Our own recipes
    chapters:
      - file: notebooks/pretrain
      - file: notebooks/defaults
      - file: notebooks/recipe
      - file: notebooks/cost
  - caption: Manual
    chapters:
      - file: manual/install
      - file: manual/own-images
      - file: manual/data
      - file: manual/masks
      - file: manual/commands
      - file: manual/settings
      - file: manual/scale
      - file: manual/gpu
      - file: manual/runs
      - file: manual/notebooks
      - file: manual/library
      - file: manual/python
  - caption: Appendix
    chapters:
      - file: differences
      - file: datasets
      - file: notebooks/illustrations
      - file: cite
      - file: references
