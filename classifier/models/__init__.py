"""What a model is, the kind that filters mail, and the file that holds one."""
