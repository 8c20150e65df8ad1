"""Rules from a `.cdl` file, or from a folder of them."""

import os
from collections.abc import Iterator
from pathlib import Path

from cepdb.cdl import CdlError, Rule, canonical_name, compile_file, in_dependency_order
from cepdb.errors import CepdbError


def read_rules(path: str | os.PathLike[str], timezone: str = "UTC") -> list[Rule]:
    """Compile the file, or every `.cdl` file under the folder. Each rule follows those that it uses."""
    rules = []
    origins: dict[str, Path] = {}
    for file in files_in(Path(path), ".cdl"):
        for rule in compile_file(_text(file), str(file), timezone):
            origin = origins.setdefault(canonical_name(rule.name), file)
            if origin != file:
                raise CepdbError(f'{origin} and {file} both have a rule named "{rule.name}"; rename one')
            rules.append(rule)
    return in_dependency_order(rules)


def mistakes(path: str | os.PathLike[str]) -> Iterator[str]:
    """The first mistake of each file that cannot be compiled by itself."""
    for file in files_in(Path(path), ".cdl"):
        try:
            compile_file(_text(file), str(file))
        except (CdlError, CepdbError) as error:
            yield str(error)


def files_in(path: Path, ending: str) -> list[Path]:
    """The file itself, or those under the folder whose names have this ending."""
    if not path.is_dir():
        return [path]
    # Editors, macOS and Kubernetes leave hidden copies beside the real files.
    named = (file for file in path.rglob("*") if file.name.lower().endswith(ending))
    return sorted(file for file in named if not any(part.startswith(".") for part in file.relative_to(path).parts))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CepdbError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise CepdbError(f"cannot read {file}: {error.strerror}") from None
