"""150 counts on the source and 100 beside it, in equal exposures: about three sigma."""

import bayescheck as bc

model = bc.models.on_off(on=150, off=100, ratio=1)
