"""The `evalkit` command. Each subcommand imports what it needs, so that the others start quickly."""

from evalkit.cli.arguments import main

__all__ = ["main"]
