"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from bayescheck.common.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse, before any work is done, a path that cannot be written or that holds an input."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    for source in (Path(item).expanduser().resolve() for item in inputs):
        linked = target.exists() and source.exists() and target.samefile(source)
        if linked or target.is_relative_to(source):
            raise InputError(
                f"Cannot write {path}: that would overwrite {source.name}. Choose another name."
            )
    return target


def write_whole(path: PathLike, content: bytes) -> None:
    """Write a draft and rename it, so that a failure leaves the old file as it was."""
    target = check_output(path)
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # A device or a pipe must not be replaced.
        else:
            draft.write_bytes(content)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()
