"""What every door does with a message: screen it, tag it, seal the verdict and record it."""
