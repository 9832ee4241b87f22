"""Fetches Debian's source packages from the machine's own mirror, and leaves its apt set-up alone."""

from pathlib import Path

from projects import SUITE, Project
from shell import TrialError, capture

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def apt(directory: Path, *arguments: str) -> None:
    settings = {
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": directory / "lists",
        "Dir::Cache": directory,
    }
    capture(["apt-get", *(f"-o{name}={value}" for name, value in settings.items()), *arguments], directory)


def update(directory: Path) -> None:
    mirrors = capture(["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"], Path("/")).split()
    if not mirrors:
        raise TrialError("apt knows no Debian mirror; run `apt-get update`")
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (directory / "sources.list").write_text(f"deb-src [signed-by={KEYRING}] {mirrors[0]} {SUITE} main\n")
    apt(directory, "update")


def unpack(project: Project, downloads: Path, to: Path) -> None:
    pattern = f"{project.name}_{project.version}[-+]*.dsc"
    if not any(downloads.glob(pattern)):
        update(downloads)
        apt(downloads, "source", "--download-only", "--only-source", project.name)
    description = max(downloads.glob(pattern), default=None)
    if description is None:
        raise TrialError(f"{SUITE} no longer has version {project.version}")
    # apt has checked it against the archive's signature.
    capture(["dpkg-source", "--no-check", "--no-copy", "-x", str(description), str(to)], downloads)
