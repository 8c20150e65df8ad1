"""Lint the pages' JavaScript with Deno's recommended rules, and for names that nothing defines."""

import json
import subprocess
import sys

from deno import find_deno_bin

# Deno's linter cannot be told of more globals, and does not know Leaflet or a page's own.
GLOBALS = ("L", "CSS", "DOMParser", "MutationObserver", "Node", "ResizeObserver", "document", "history")
RULES = ("--rules-include=no-undef", "--rules-exclude=require-await")


def main(folders: list[str]) -> int:
    command = [find_deno_bin(), "lint", "--json", "--no-config", *RULES, *folders]
    run = subprocess.run(command, stdout=subprocess.PIPE, env={"DENO_NO_UPDATE_CHECK": "1"}, check=False)
    report = json.loads(run.stdout)
    known = {f"{name} is not defined" for name in GLOBALS}
    faults = [f"{error['file_path']}: {error['message']}" for error in report["errors"]]
    for found in report["diagnostics"]:
        if found["message"] not in known:
            faults.append(f"{found['filename']}:{found['range']['start']['line']}: {found['message']}")
    print(*faults, f"Faults in JavaScript: {len(faults)}", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
