"""`datapipe pipe`: a stream on standard output, for a trainer in any language."""
