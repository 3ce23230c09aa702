"""Races the generation of text. `python -m bench.decoding --help`"""
