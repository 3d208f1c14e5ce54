"""Reading mail, finding features, learning weights and measuring the result."""
