"""Reading a model's config the way that the model's own code reads it."""
