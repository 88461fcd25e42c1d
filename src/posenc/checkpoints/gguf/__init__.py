"""Reading a GGUF file's positional encoding the way that llama.cpp does."""
