"""Install conda-forge's packages into the stack cache."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import cache
from .cache import StackError, UnavailableError

_INSTALLERS = ("micromamba", "mamba", "conda")


@dataclass(frozen=True)
class Environment:
    name: str
    specifications: str
    alternative: str = ""
    """A sentence for the error message, on how to do without these packages if they can't be installed."""

    @property
    def folder(self) -> Path:
        return cache.folder(self.name, self.specifications)

    def check(self) -> bool:
        """Whether the packages are in the cache. Raises UnavailableError if they can't be fetched either."""
        if cache.is_complete(self.folder):
            return True
        self._installer()
        return False

    def installed(self) -> Path:
        return cache.once(self.folder, self._install)

    def _installer(self) -> str:
        if installer := next(filter(shutil.which, _INSTALLERS), None):
            return installer
        raise UnavailableError(
            f"needs micromamba on PATH (or mamba or conda), to install conda-forge's {self.specifications}. "
            "It is a single program, in the releases of the mamba-org/micromamba-releases project. "
            + cache.by_hand("unpack the packages", self.folder)
        )

    def _install(self, prefix: Path) -> None:
        command = [self._installer(), "create", "--yes", "--prefix", str(prefix)]
        command += ["--override-channels", "--channel", "conda-forge", *self.specifications.split()]
        try:
            # The installer checks each package against the hash in the channel's index.
            cache.run(*command, progress=True)
        except StackError as error:
            raise UnavailableError(
                f"could not install conda-forge's {shlex.join(self.specifications.split())}. "
                f"{cache.by_hand('install the packages', prefix)} {self.alternative}\n{error}"
            ) from None
