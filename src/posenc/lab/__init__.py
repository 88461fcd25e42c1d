"""The experiments behind `posenc lab`: tiny Transformers, trained on the CPU.

`_measure` is the experiment behind `posenc measure`, which takes a published model.

Only the command line is public. `model`, `training`, `threads` and the experiments import torch.
"""
