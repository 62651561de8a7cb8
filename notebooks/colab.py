# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reproduce the paper on Colab or Kaggle
#
# Choose a GPU, and on Kaggle turn the internet on. Set `source` to a clone's `git+https://…`
# address, or upload an archive of the code and give its path. Then run every cell.
#
# The machine forgets its files, so keep `folder` on your Drive, or among Kaggle's outputs. Running
# the notebook again then goes on where it stopped, and the data is downloaded only once. A T4 has no
# bf16, so it trains in fp16.
#
# A run on CIFAR-10 takes about 2 GB of memory, and the runner has at most two in training and two in
# scoring. Its folder takes 0.2 GB until it has its record. The last cell then deletes all but its encoder.
# The sets at 64 px need more than the free tier has, so they are left out unless you name them.

# %% tags=["parameters"]
source = "pmae.zip"
folder = "pmae-runs"  # on Colab: mount your Drive, and use /content/drive/MyDrive/pmae-runs
minutes = 170
settings = "datasets=cifar10"  # the parameters of notebooks/paper_scale

# %%
import importlib.util
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path


def python(*words):
    """A notebook shows a command's output only if Python itself prints it."""
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with subprocess.Popen([sys.executable, "-m", *words], **pipes) as process:
        for line in process.stdout:
            print(line, end="")
    if process.returncode:
        raise RuntimeError(f"{words[0]} failed: see above.")


if not importlib.util.find_spec("pmae_experiments"):
    python("pip", "install", "--quiet", source)

# %%
os.environ |= {"PMAE_RESULTS": f"{folder}/results", "PMAE_RUNS": f"{folder}/runs"}
os.environ.setdefault("PMAE_DATA", f"{folder}/data")
python("pmae_experiments.runner", "paper_scale", *shlex.split(settings), f"--minutes={minutes}")

# %% [markdown]
# Unpack this archive into a clone's `data/results/`, and `make book` shows the runs.

# %%
with zipfile.ZipFile(f"{folder}/records.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for path in Path(folder, "results").glob("*/*.json"):
        archive.write(path, f"{path.parent.name}/{path.name}")
print(f"{archive.filename} has {len(archive.filelist)} records.")

# %%
import pmae

for result in Path(folder, "runs").glob("*/result.json"):
    if Path(folder, "runs", "encoders", f"{result.parent.name}.safetensors").exists():
        pmae.Run(result.parent).clear()
