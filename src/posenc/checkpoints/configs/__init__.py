"""Model configs, read as the model's own code reads them."""
