"""How lessons change scores: a layer of weights for the site, and one for each user."""
