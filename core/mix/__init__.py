"""A mix is an index of a corpus's token shards: which documents, in what shares and order. No token is copied."""

from .loader import Mixture, Sequences

__all__ = ["Mixture", "Sequences"]
