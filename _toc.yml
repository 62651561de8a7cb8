format: jb-book
root: index
parts:
  - caption: The paper
    chapters:
      - file: method
      - file: notebooks/paper_scale
      - file: check
      - file: notebooks/low_baseline
      - file: notebooks/encoders
      - file: notebooks/scaling
      - file: notebooks/main_results
      - file: notebooks/masking_ratio
      - file: notebooks/training_curves
      - file: notebooks/pixel_vs_pc_target
      - file: notebooks/kernel_pca
      - file: notebooks/object_masking
      - file: limits
  - caption: Appendix
    chapters:
      - file: notebooks/protocol
      - file: differences
      - file: datasets
      - file: notebooks/from_scratch
      - file: notebooks/other_bases
      - file: notebooks/cropped_scoring
      - file: notebooks/precision
      - file: objects
      - file: notebooks/visual_prompting
      - file: notebooks/recipe
      - file: notebooks/defaults
      - file: notebooks/cost
      - file: notebooks/illustrations
      - file: cite
      - file: references
  - caption: Manual
    chapters:
      - file: manual/install
      - file: manual/own-images
      - file: notebooks/pretrain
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
