from hamwise.cli import script

script()
