"""Download and unpack packages of any Debian suite without root, using a private apt configuration."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import cache
from .cache import StackError, UnavailableError


@dataclass(frozen=True)
class Packages:
    suite: str
    names: tuple[str, ...]
    from_host: tuple[str, ...] = ()
    """Dependencies to leave out, so that the host's own copies are loaded."""

    @property
    def folder(self) -> Path:
        return cache.folder(self.suite, self)

    def check(self) -> bool:
        """Whether the packages are in the cache. Raises UnavailableError if they can't be fetched either."""
        if cache.is_complete(self.folder):
            return True
        self._source()
        return False

    def unpacked(self) -> Path:
        """Unpack the packages if necessary, and return the folder that serves as their root directory."""
        return cache.once(self.folder, self._unpack)

    def _unavailable(self, cause: str, details: str = "") -> UnavailableError:
        action = f"unpack {self.suite}'s {', '.join(self.names)} and their dependencies"
        return UnavailableError(f"{cause} {cache.by_hand(action, self.folder)}\n{details}".rstrip())

    def _source(self) -> str:
        """The line of sources.list that apt fetches the packages from."""
        if not has_apt():
            raise self._unavailable("needs apt-get and dpkg-deb, to fetch Debian's packages.")
        keyring = Path(
            os.environ.get("L0PY_DEBIAN_KEYRING", "/usr/share/keyrings/debian-archive-keyring.gpg")
        )
        if not keyring.is_file():
            raise self._unavailable(
                f"needs {keyring} to verify Debian's packages. Install debian-archive-keyring, "
                "or name a copy in L0PY_DEBIAN_KEYRING."
            )
        if not (mirror := os.environ.get("L0PY_DEBIAN_MIRROR") or _system_mirror()):
            raise self._unavailable(
                "needs a Debian mirror, and apt has none. Name one in L0PY_DEBIAN_MIRROR."
            )
        return f"deb [signed-by={keyring.absolute()}] {mirror} {self.suite} main\n"

    def _unpack(self, root: Path) -> None:
        source = self._source()
        root.mkdir()
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            # apt checks the index against Debian's signature, and each package against its hash in the index.
            apt = ("apt-get", "--quiet", "--config-file", _configure(Path(scratch), source))
            download = ("install", "--yes", "--download-only", "--no-install-recommends", *self.names)
            try:
                cache.run(*apt, "update", "--error-on=any", progress=True)
                cache.run(*apt, *download, progress=True)
            except StackError as error:
                cause = "could not download Debian's packages. Name another mirror in L0PY_DEBIAN_MIRROR."
                raise self._unavailable(cause, str(error)) from None
            for archive in Path(scratch).glob("cache/archives/*.deb"):
                if archive.name.partition("_")[0] not in self.from_host:
                    cache.run("dpkg-deb", "--extract", archive, root)


def has_apt() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def _system_mirror() -> str | None:
    try:
        sources = cache.run("apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)")
    except StackError:  # A malformed list of sources names no mirror.
        return None
    releases = {"bookworm", "trixie", "forky", "sid", "oldstable", "stable", "testing", "unstable"}
    # A flat repository, such as NVIDIA's, has an empty release.
    targets = (line.partition(" ") for line in sources.splitlines())
    mirrors = [uri for release, _, uri in targets if release in releases]
    # Prefer a mirror whose path is debian/. Vendors' repositories use Debian's release names too, and one of
    # them may be listed first.
    return max(mirrors, key=lambda uri: uri.partition("//")[2].partition("/")[2] == "debian/", default=None)


def _configure(scratch: Path, source: str) -> Path:
    """Write an apt configuration that keeps the system's proxies but not its sources, state or hooks."""
    for name in ("lists/partial", "cache/archives/partial", "empty"):
        (scratch / name).mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sources.list").write_text(source)
    configuration = scratch / "apt.conf"
    configuration.write_text(f"""
        Dir::Etc::SourceList "{scratch}/sources.list";
        Dir::Etc::SourceParts "{scratch}/empty";
        Dir::Etc::Preferences "{scratch}/empty/none";
        Dir::Etc::PreferencesParts "{scratch}/empty";
        Dir::State "{scratch}";
        Dir::State::Lists "{scratch}/lists";
        Dir::State::Status "{scratch}/status";
        Dir::Cache "{scratch}/cache";
        Dir::Cache::Archives "{scratch}/cache/archives";
        Acquire::AllowInsecureRepositories "false";
        Acquire::Languages "none";
        Acquire::Retries "3";
        APT::Get::AllowUnauthenticated "false";
        APT::Default-Release "";
        #clear APT::Architectures;
        #clear APT::Update;
        #clear DPkg;
    """)
    return configuration
