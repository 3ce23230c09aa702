"""Arbitrary graphs of every supported operator, made from a seed."""
