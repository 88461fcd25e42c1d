"""Reading the files that models are saved in: configs, GGUF headers, tensors and tables."""
