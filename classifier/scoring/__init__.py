"""The ordered stages that lead from a message to its verdict."""
