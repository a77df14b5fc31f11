"""The only code that opens a PyTensor graph."""
