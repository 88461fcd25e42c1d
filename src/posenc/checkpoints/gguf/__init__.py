"""GGUF files, read as llama.cpp runs them."""
