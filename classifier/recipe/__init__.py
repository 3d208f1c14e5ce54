"""Building the shipped model from model/recipe.toml and a folder of corpora."""
