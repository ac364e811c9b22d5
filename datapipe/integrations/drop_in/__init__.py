"""A stream behind the names of nnue-pytorch's loader."""
