"""Rebuild a model from a recipe and a folder of corpora. The same input gives the same bytes."""

import argparse
import sys
from pathlib import Path

import numpy as np

from classifier.errors import HamwiseError
from classifier.loading import SHIPPED
from classifier.recipe import examples, recipe
from classifier.recipe.building import Builder
from classifier.training import overlap


def main() -> None:
    parser = argparse.ArgumentParser("python -m classifier.recipe", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds classic/ and modern/")
    parser.add_argument(
        "--recipe", type=Path, default=recipe.SHIPPED, help="default: model/recipe.toml"
    )
    parser.add_argument("--output", type=Path, default=SHIPPED, help="default: model/hamwise.model")
    args = parser.parse_args()
    try:
        chosen = recipe.load(args.recipe)
        gathered = examples.gather(chosen, args.corpus, args.recipe.parent)
        model = Builder(chosen, gathered).build(np.ones(len(gathered), bool))
        overlap.save_with(model, examples.fingerprints(chosen, args.corpus), args.output)
    except HamwiseError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    print(f"{args.output}: {model.trained_on['ham']:,} ham and {model.trained_on['spam']:,} spam")


if __name__ == "__main__":
    main()
