"""Saves finished jobs as lines of JSON, so that a long run can resume."""

import base64
import hashlib
import hmac
import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike, check_output, write_whole
from bayescheck.refit.fingerprint import Describe, Unidentified, fingerprint
from bayescheck.refit.function_source import described_by_source
from bayescheck.refit.function_state import described

FORMAT = "bayescheck checkpoint"
PLAIN_VERSION, ENCRYPTED_VERSION = 1, 2
LONGEST_HEADER = 10**5
"""Bytes. A header has a few hundred, so a large foreign file is refused without being read."""
TAG_BYTES = 16
"""The length of the code that authenticates an encrypted result and seeds its key stream."""
MODELS, ROLES = ("model", "simulator"), "choice of roles"


class CheckpointError(InputError):
    """The checkpoint cannot be written, which says nothing about the model."""


class Checkpoint:
    """The first line identifies the run. Each later line holds one job's key and result.

    With `secret`, the key of a blinded fit, the results are encrypted.
    """

    def __init__(self, path: PathLike, run: Mapping[str, Any], secret: bytes | None = None) -> None:
        self.path, self._secret = check_output(path), secret
        self.done: dict[str, Any] = {}
        overrides = [sorted(getattr(run.get(key), "overrides", {}).items()) for key in MODELS]
        run = {**run, ROLES: overrides}
        identity = {name: _identity(value, described) for name, value in run.items()}
        unknown = next((why for why in identity.values() if isinstance(why, Unidentified)), None)
        doubt = f"one of the run's functions {unknown}, so a change in it could go unnoticed"
        if self.path.exists() and self.path.stat().st_size:
            if unknown:
                raise self._refusal(doubt)
            self._resume(run, identity)
            return
        if unknown:
            logging.getLogger("bayescheck").warning("%s cannot be resumed: %s.", self.path, doubt)
        self._write({name: d if isinstance(d, str) else None for name, d in identity.items()})

    @classmethod
    def of(cls, path: "PathLike | Checkpoint | None", **run: Any) -> "Checkpoint | None":
        """The checkpoint of this run at a path. One that is already open is passed through."""
        return path if path is None or isinstance(path, Checkpoint) else cls(path, run)

    def save(self, key: str, result: Any) -> None:
        """Append one job's result. If that fails, `_resume` drops the unfinished line."""
        try:
            with self.path.open("ab") as file:
                file.write(self._entry(key, result))
        except OSError as error:
            raise CheckpointError(
                f"Cannot write the checkpoint {self.path}: {error.strerror}. Once it can be "
                "written, the same call resumes from what was saved."
            ) from error
        self.done[key] = result

    def _resume(self, run: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
        try:
            with self.path.open("rb") as file:
                first = file.readline(LONGEST_HEADER)
                head = json.loads(first)
                version = head["version"]
                if head["format"] != FORMAT or version not in (PLAIN_VERSION, ENCRYPTED_VERSION):
                    raise ValueError
                saved = {ROLES: identity[ROLES]} | head["run"]  # Older files record no roles.
                others = [name for name in run if saved.get(name) != identity[name]]
                whole = [line for line in file if line.endswith(b"\n")]
            self.done = dict(map(json.loads, whole))
        except OSError as error:
            raise self._refusal(str(error.strerror)) from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = "it is not a checkpoint that this version of bayescheck can read"
            raise self._refusal(cause) from error
        self._check_by_source({name: run[name] for name in others}, saved)
        if version == ENCRYPTED_VERSION:
            self.done = {key: self._decrypted(text) for key, text in self.done.items()}
        if (self._secret and version == PLAIN_VERSION) or not first.endswith(b"\n"):
            self._write(identity)
        else:
            # A kill or a full disk can leave half a line. Cutting it off needs no free space.
            try:
                os.truncate(self.path, len(first) + sum(map(len, whole)))
            except OSError as error:
                raise self._refusal(str(error.strerror)) from error

    def _check_by_source(self, unmatched: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
        """A digest that does not match may be one of the functions' source."""
        found = {name: _identity(value, described_by_source) for name, value in unmatched.items()}
        if others := [name for name in found if found[name] != saved.get(name)]:
            cause = f"it comes from a run with another {' and '.join(others)}"
            if any(isinstance(found[name], Unidentified) for name in others):
                cause += ", or it records too little of a function to show that it is unchanged"
            raise self._refusal(cause)

    def _refusal(self, cause: str) -> InputError:
        remedy = "Choose another file, or delete this one to start again."
        return InputError(f"Cannot resume from {self.path}: {cause}. {remedy}")

    def _write(self, identity: Mapping[str, Any]) -> None:
        version = ENCRYPTED_VERSION if self._secret else PLAIN_VERSION
        head = _line({"format": FORMAT, "version": version, "run": identity})
        write_whole(self.path, head + b"".join(self._entry(*item) for item in self.done.items()))

    def _entry(self, key: str, result: Any) -> bytes:
        if not self._secret:
            return _line([key, result])
        text = _line(result)
        tag = _tag(self._secret, text)
        return _line([key, base64.b64encode(tag + _masked(self._secret, tag, text)).decode()])

    def _decrypted(self, entry: str) -> Any:
        if not self._secret:
            raise self._refusal("it comes from a blinded audit, and only that can read it")
        with suppress(ValueError, TypeError):
            raw = base64.b64decode(entry)
            tag = raw[:TAG_BYTES]
            text = _masked(self._secret, tag, raw[TAG_BYTES:])
            if hmac.compare_digest(tag, _tag(self._secret, text)):
                return json.loads(text)
        raise self._refusal("it was blinded with another secret, or it is damaged")


def _identity(value: Any, describe: Describe) -> str | Unidentified:
    try:
        return fingerprint(value, describe)
    except Unidentified as why:
        return why


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _tag(secret: bytes, text: bytes) -> bytes:
    return hmac.digest(secret, b"checkpoint tag" + text, "sha256")[:TAG_BYTES]


def _masked(secret: bytes, tag: bytes, text: bytes) -> bytes:
    """The text XOR a key stream, which is its own inverse."""
    seed = hmac.digest(secret, b"checkpoint stream" + tag, "sha256")
    stream = hashlib.shake_256(seed).digest(len(text))
    return (int.from_bytes(text) ^ int.from_bytes(stream)).to_bytes(len(text))
