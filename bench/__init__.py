"""Races Fuse against its peers. See docs/tools.md."""
