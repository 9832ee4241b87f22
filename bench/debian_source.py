"""Fetches Debian's source packages from the machine's own mirror, and leaves its apt set-up alone."""

from pathlib import Path

from commands import Failure, capture

SUITE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def apt(directory: Path, *arguments: str) -> None:
    settings = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    capture(
        ["apt-get", *(f"-oDir::{name}={directory / path}" for name, path in settings.items()), *arguments], directory
    )


def update(directory: Path) -> None:
    mirrors = capture(["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]).stdout.split()
    if not mirrors:
        raise Failure("apt knows no Debian mirror; run `apt-get update`")
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (directory / "sources.list").write_text(f"deb-src [signed-by={KEYRING}] {mirrors[0]} {SUITE} main\n")
    apt(directory, "update")


def download(package: str, version: str, directory: Path) -> Path:
    """Gives the package's description, beside which its archives lie. The version is upstream's."""
    pattern = f"{package}_{version}[-+]*.dsc"
    if not any(directory.glob(pattern)):
        update(directory)
        apt(directory, "source", "--download-only", "--only-source", package)
    description = max(directory.glob(pattern), default=None)
    if description is None:
        raise Failure(f"{SUITE} no longer has {package} {version}")
    return description


def unpack(description: Path, to: Path) -> None:
    # apt has checked it against the archive's signature.
    capture(["dpkg-source", "--no-check", "--no-copy", "-x", str(description), str(to)], description.parent)
