"""The experiment behind `posenc measure`: whether a causal model works at a longer context.

`run.measure` returns a report of JSON data, which `verdict` judges and `plot` draws. Importing
`run` imports torch and transformers.
"""
