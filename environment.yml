# conda env create -f environment.yml, from this folder. The same tools as `make install` gives.
name: pmae
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - charset-normalizer>=3.3
  - filelock>=3.13
  - huggingface_hub>=0.30
  - jinja2>=3.1
  - joblib>=1.4
  - matplotlib-base>=3.9
  - numpy>=2.2
  - pillow>=11
  - pycocotools>=2.0.8
  - pytorch>=2.9
  - safetensors>=0.5
  - scikit-image>=0.25
  - scikit-learn>=1.6
  - scipy>=1.14
  - seaborn-base>=0.13
  - timm>=1.0.20
  - torchvision>=0.24
  - tqdm>=4.66
  - ipykernel
  - jupyter-book>=1.0.4,<2
  - jupytext
  - papermill
  - tensorboard
  - mypy
  - pytest
  - pytest-xdist
  - ruff
  - submitit
  - transformers
  - pip:
      - --editable .[dev] # adds pmae itself, and what conda-forge does not have
