"""Gives each model file the modules beside it, though another folder uses the same names."""

import builtins
import pkgutil
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any


class Siblings:
    """The import path of one model file, and the modules that it has imported from there."""

    def __init__(self, script: Path) -> None:
        self.script = script.resolve()
        self._folder = self.script.parent
        self._path = [str(self._folder), *sys.path]
        offered = {module.name for module in pkgutil.iter_modules([str(self._folder)])}
        self._offered = offered - sys.stdlib_module_names - {"__main__", "bayescheck"}
        self._modules: dict[str, ModuleType] = {}
        self._active = False

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Import as the model file would if run alone. Afterwards, its modules are hidden."""
        if self._active:
            yield
            return
        shadowed = _take({n for n in self._offered if not _lies_in(n, {self._folder})})
        outer_path, outer_modules = sys.path[:], set(sys.modules) - set(self._modules)
        sys.path[:] = self._path
        sys.modules.update(self._modules)
        self._active = True
        try:
            yield
        finally:
            self._active = False
            # The file may have put more folders on the path.
            folders = {self._folder, *(Path(p).resolve() for p in sys.path if p not in outer_path)}
            added = set(sys.modules) - outer_modules
            self._modules = _take({n for n in added if "." not in n and _lies_in(n, folders)})
            self._path, sys.path[:] = sys.path[:], outer_path
            sys.modules.update(shadowed)

    @contextmanager
    def pickled_whole(self) -> Iterator[None]:
        """Send the modules' code to workers, which lack the folder. Use inside `importable`.

        A module that holds something unpicklable, such as a file, can only go by name.
        """
        import cloudpickle

        with ExitStack() as stack:
            for module in (m for name, m in self._modules.items() if "." not in name):
                cloudpickle.register_pickle_by_value(module)
                try:
                    cloudpickle.dumps(module)
                except Exception:
                    cloudpickle.unregister_pickle_by_value(module)
                else:
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            yield

    def owns(self, namespace: dict[str, Any]) -> bool:
        """Whether these are the globals of the model file or of one of its modules."""
        module = self._modules.get(namespace.get("__name__", ""))
        is_script = namespace.get("__file__") == str(self.script)
        return is_script or getattr(module, "__dict__", None) is namespace


@contextmanager
def imports_by_owner(owners: Sequence[Siblings]) -> Iterator[None]:
    """While several models are in use, an import in a function of one looks in its own folder."""
    plain, lock = builtins.__import__, threading.RLock()

    def routed(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> ModuleType:
        for owner in owners:
            if globals and owner.owns(globals):
                with lock, owner.importable():
                    return plain(name, globals, *args, **kwargs)
        return plain(name, globals, *args, **kwargs)

    builtins.__import__ = routed  # type: ignore[assignment]
    try:
        yield
    finally:
        builtins.__import__ = plain


def _lies_in(name: str, folders: Collection[Path]) -> bool:
    """Whether a top-level module or package was imported from one of the folders."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
    return any(Path(place).parent.resolve() in folders for place in places)


def _take(packages: set[str]) -> dict[str, ModuleType]:
    """Remove top-level modules, with their submodules, from `sys.modules`."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
