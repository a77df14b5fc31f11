"""How well the model predicts: cross-validation, information criteria and the evidence."""
