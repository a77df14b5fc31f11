"""The only code that opens a PyTensor graph or a PyMC model, or knows an operation's name."""
