"""On/off counts: on ~ Poisson(b + s) and off ~ Poisson(ratio b). Everything here is a sum."""
