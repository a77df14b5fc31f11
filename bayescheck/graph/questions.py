"""What users are told when the graph leaves a role open. PyMC is not imported."""

import shlex


def how_to_answer(name: str) -> str:
    """Each way to give a Potential its role."""
    return (
        f'Say "likelihood" if it holds data, or else "prior": pass bc.roles(model, {{"{name}": '
        f'"prior"}}) as the model; on the command line, add --role {shlex.quote(f"{name}=prior")}, '
        f'or put roles = {{"{name}": "prior"}} in the model file.'
    )
