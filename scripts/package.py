#!/usr/bin/env python3
"""Builds a tarball with completions, and a wheel that holds the binary. It publishes nothing."""

import argparse
import base64
import hashlib
import io
import json
import platform
import subprocess
import sysconfig
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPLETIONS = {
    "bash": "share/bash-completion/completions/blobsluice",
    "zsh": "share/zsh/site-functions/_blobsluice",
    "fish": "share/fish/vendor_completions.d/blobsluice.fish",
}
SUMMARY = "Keeps database tables exactly in step with the files in Azure Blob Storage and Amazon S3"

# A path, its content, and its permissions.
Entry = tuple[str, bytes, int]


def build(features: str) -> Path:
    command = ["cargo", "build", "--release", "--locked", "--features", features]
    command += ["--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return Path(next(message["executable"] for message in map(json.loads, lines) if message.get("executable")))


def output_of(binary: Path, *words: str) -> bytes:
    return subprocess.run([binary, *words], check=True, stdout=subprocess.PIPE).stdout


def platform_tag() -> str:
    """The binary runs with this machine's C library or a later one, and pip goes by that."""
    library, version = platform.libc_ver()
    if library == "glibc":
        return f"manylinux_{version.replace('.', '_')}_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


def write_tarball(folder: Path, version: str, binary: Path) -> Path:
    name = f"blobsluice-{version}-{sysconfig.get_platform()}"
    entries: list[Entry] = [("bin/blobsluice", binary.read_bytes(), 0o755)]
    entries += [(path, output_of(binary, "completions", shell), 0o644) for shell, path in COMPLETIONS.items()]
    docs = [ROOT / "README.md", *sorted((ROOT / "docs").iterdir())]
    entries += [(f"share/doc/blobsluice/{path.relative_to(ROOT)}", path.read_bytes(), 0o644) for path in docs]
    target = folder / f"{name}.tar.gz"
    with tarfile.open(target, "w:gz", compresslevel=6) as tarball:
        for path, content, mode in entries:
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size, member.mode, member.mtime = len(content), mode, int(binary.stat().st_mtime)
            tarball.addfile(member, io.BytesIO(content))
    return target


def write_wheel(folder: Path, version: str, binary: Path) -> Path:
    name, tag = f"blobsluice-{version}", f"py3-none-{platform_tag()}"
    metadata = f"Metadata-Version: 2.1\nName: blobsluice\nVersion: {version}\nSummary: {SUMMARY}\n"
    wheel_file = f"Wheel-Version: 1.0\nGenerator: blobsluice\nRoot-Is-Purelib: false\nTag: {tag}\n"
    entries: list[Entry] = [
        (f"{name}.data/scripts/blobsluice", binary.read_bytes(), 0o755),
        (f"{name}.dist-info/METADATA", metadata.encode(), 0o644),
        (f"{name}.dist-info/WHEEL", wheel_file.encode(), 0o644),
    ]
    record = f"{name}.dist-info/RECORD"
    lines = [f"{path},sha256={digest(content)},{len(content)}" for path, content, _ in entries] + [f"{record},,\n"]
    target = folder / f"{name}-{tag}.whl"
    with zipfile.ZipFile(target, "w") as wheel:
        for path, content, mode in [*entries, (record, "\n".join(lines).encode(), 0o644)]:
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100000 | mode) << 16
            wheel.writestr(member, content, zipfile.ZIP_DEFLATED)
    return target


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="where the two files go (default: dist)")
    parser.add_argument("--features", default="", help="for cargo, such as event-hubs")
    parser.add_argument("--binary", type=Path, help="pack this binary, and build none")
    options = parser.parse_args()
    binary = (options.binary or build(options.features)).resolve()
    version = output_of(binary, "--version").decode().split()[-1]
    options.out.mkdir(parents=True, exist_ok=True)
    for write in (write_tarball, write_wheel):
        print(write(options.out, version, binary))


if __name__ == "__main__":
    main()
