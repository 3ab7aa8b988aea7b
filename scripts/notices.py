"""Prints the licences of all that is linked into the binary or into a bundled plugin."""

import json
import subprocess
from pathlib import Path

NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE")


def cargo(manifest: str, *arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--manifest-path", manifest]
    return subprocess.check_output(command, text=True)


def main() -> None:
    users: dict[str, set[str]] = {}
    for manifest, target in (
        ("Cargo.toml", "host-tuple"),
        ("plugins/Cargo.toml", "wasm32-unknown-unknown"),
    ):
        flags = [
            "--workspace",
            "--edges",
            "normal,no-proc-macro",
            "--prefix",
            "none",
            "--target",
            target,
        ]
        linked = {tuple(line.split()[:2]) for line in cargo(manifest, "tree", *flags).splitlines()}
        metadata = cargo(manifest, "metadata", "--format-version", "1", "--filter-platform", target)
        for package in json.loads(metadata)["packages"]:
            if package["source"] and (package["name"], f"v{package['version']}") in linked:
                folder = Path(package["manifest_path"]).parent
                files = [
                    path
                    for path in folder.rglob("*")
                    if path.is_file() and path.name.upper().startswith(NAMES)
                ]
                texts = [path.read_text(errors="replace").strip() for path in files]
                for text in texts or [f"{package['license']}; see {package['repository']}"]:
                    users.setdefault(text, set()).add(f"{package['name']} {package['version']}")
    for text, packages in users.items():
        print("=" * 80, ", ".join(sorted(packages)), "", text, "", sep="\n")


main()
