"""Rebuilds the committed artifacts, which spare users a compiler: `python -m countroom.devnet.compile`."""

import json
from pathlib import Path

from countroom.devnet.contract import SOURCES, artifact_path


def sources() -> list[Path]:
    return sorted(SOURCES.glob("*.vy"))


def build(source: Path) -> str:
    """Returns the text of the source's artifact."""
    from vyper.compiler import compile_from_file_input  # type: ignore[import-untyped]
    from vyper.compiler.input_bundle import FilesystemInputBundle  # type: ignore[import-untyped]
    from vyper.compiler.settings import Settings  # type: ignore[import-untyped]

    bundle = FilesystemInputBundle([SOURCES])
    output = compile_from_file_input(
        bundle.load_file(source),
        input_bundle=bundle,
        settings=Settings(evm_version="cancun"),
        output_formats=["abi", "bytecode"],
        no_bytecode_metadata=True,  # It hashes the source, so that a new comment would change the bytecode.
    )
    entries = ",\n".join(f"    {json.dumps(entry)}" for entry in output["abi"])
    return f'{{\n  "abi": [\n{entries}\n  ],\n  "bytecode": "{output["bytecode"]}"\n}}\n'


def main() -> None:
    for source in sources():
        artifact_path(source.stem).write_text(build(source))
        print(f"Compiled {source.name}")


if __name__ == "__main__":
    main()
