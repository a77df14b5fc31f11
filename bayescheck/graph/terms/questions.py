"""What users are told when the graph leaves a role open. PyMC is not imported."""

import shlex


def latent_or_fixed(name: str) -> str:
    """Each way to say what a variable with a value for each row is."""
    return (
        f'Say "group" if a new row would draw its value from that prior, or else "prior": pass '
        f'bc.roles(model, {{"{name}": "group"}}) as the model; on the command line, add --role '
        f"{shlex.quote(f'{name}=group')}."
    )


def how_to_answer(name: str) -> str:
    """Each way to give a Potential its role."""
    return (
        f'Say "likelihood" if it holds data, or else "prior": pass bc.roles(model, {{"{name}": '
        f'"prior"}}) as the model; on the command line, add --role {shlex.quote(f"{name}=prior")}, '
        f'or put roles = {{"{name}": "prior"}} in the model file.'
    )
