"""How the model is read, and what is hidden from the reader."""
