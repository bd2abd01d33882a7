"""Tokenizers, token shards and the mix."""
