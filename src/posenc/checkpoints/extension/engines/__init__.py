"""What the engines that serve a model make of an extended config."""
