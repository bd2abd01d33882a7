"""Tensor, context, pipeline and fully sharded data parallelism, applied to the plain model from outside."""
