"""Moved."""

from milter.running import daemon as daemon
