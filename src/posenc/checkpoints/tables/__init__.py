"""Reading and writing tensors and tables, with one module for each file format."""
