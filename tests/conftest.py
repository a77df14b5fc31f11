import os

os.environ["BAYESCHECK_PROGRESS"] = "0"
