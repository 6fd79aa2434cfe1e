"""Packs built hermesctl programs into a release: an archive and a wheel for each platform, with their checksums.

    python3 dist/package.py --out DIR linux-x64=target/release/hermesctl [PLATFORM=FILE ...]

The folder is then published, promoted and rolled back like any plugin's, with `hermesctl release`.
"""

import argparse
import base64
import gzip
import hashlib
import io
import subprocess
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["package"]
# `hermesctl release build` refuses a program that needs more than its tag says.
TAGS = {
    "darwin-arm64": "macosx_11_0_arm64",
    "darwin-x64": "macosx_10_12_x86_64",
    "linux-arm64": "manylinux_2_17_aarch64",
    "linux-x64": "manylinux_2_17_x86_64",
    "win32-x64": "win_amd64",
}
# How a program for each system begins.
MAGIC = {"darwin": b"\xcf\xfa\xed\xfe", "linux": b"\x7fELF", "win32": b"MZ"}


def write_archive(path: Path, name: str, program: bytes) -> None:
    members = [(name, program, 0o755), ("LICENSE", (ROOT / "LICENSE").read_bytes(), 0o644)]
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        for member, content, mode in members:
            info = tarfile.TarInfo(member)
            info.size, info.mode = len(content), mode
            tar.addfile(info, io.BytesIO(content))


def write_wheel(path: Path, name: str, program: bytes, version: str, tag: str) -> None:
    info = f"hermesctl-{version}.dist-info"
    about = f"Name: hermesctl\nVersion: {version}\nSummary: {PACKAGE['description']}\nLicense: {PACKAGE['license']}\n"
    files = {
        f"hermesctl-{version}.data/scripts/{name}": program,
        f"{info}/LICENSE": (ROOT / "LICENSE").read_bytes(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\n{about}".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n".encode(),
    }
    rows = [f"{member},sha256={digest(content)},{len(content)}\n" for member, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(path, "w") as wheel:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)
            entry.create_system = 3
            entry.external_attr = (0o100755 if content is program else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="+", metavar="PLATFORM=FILE")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--version", default=PACKAGE["version"])
    parser.add_argument("--hermesctl", default=ROOT / "target/release/hermesctl", help="one that runs on this machine")
    parser.add_argument("--glibc", default="2.17", help="the oldest that the Linux programs run on, if not static")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        command = [options.hermesctl, "release", "build", "--out", options.out]
        for pair in options.programs:
            platform, _, file = pair.partition("=")
            if platform not in TAGS or not Path(file).is_file():
                parser.error(f"{pair} is not one of {', '.join(TAGS)}, then = and a file")
            name, program = "hermesctl.exe" if platform.startswith("win") else "hermesctl", Path(file).read_bytes()
            if not program.startswith(MAGIC[platform.partition("-")[0]]):
                parser.error(f"{file} is not a program for {platform}")
            if platform.startswith("win") and b"vcruntime140" in program.lower():
                parser.error(f"{file} needs Microsoft's C runtime; build it with the crt-static feature")
            tag = TAGS[platform].replace("2_17", options.glibc.replace(".", "_"))
            archive = Path(scratch, f"hermesctl-{options.version}-{platform}.tar.gz")
            wheel = Path(scratch, f"hermesctl-{options.version}-py3-none-{tag}.whl")
            write_archive(archive, name, program)
            write_wheel(wheel, name, program, options.version, tag)
            command += ["--wheel", wheel, "--attach", archive, "--hermesctl", pair]
        raise SystemExit(subprocess.run(command, check=False).returncode)


main()
