"""Add to fingerprints.json, by which the checker knows the course's own tasks and starters.

python -m tests.commands.grading.freeze_tasks [COMMIT...]

It adds the lessons as they stand, which must hold no answers; or those of each commit named.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict

from course_utils._support.lessons import lessons_in, originals
from course_utils.exercises._checker.stock import (
    FINGERPRINTS,
    fingerprint,
    task_above,
    text_digest,
    usual_name,
)


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, check=True).stdout


def lessons_at(commit=None):
    if commit is None:
        return [json.loads(lesson.path.read_bytes()) for lesson in lessons_in(originals())]
    names = git("ls-tree", "--name-only", commit, "notebooks/").decode().split()
    return [
        json.loads(git("show", f"{commit}:{name}")) for name in names if name.endswith(".ipynb")
    ]


def fingerprints_of(notebooks):
    """Of each task and starter, and of any code that a lesson has under an answer's name."""
    found = defaultdict(set)
    for cells in (notebook["cells"] for notebook in notebooks):
        for index, cell in enumerate(cells):
            if name := cell["metadata"].get("exercise"):
                found[name] |= {fingerprint(name, c) for c in (cell, task_above(cells, index))}
                found[name].add(text_digest("".join(cell["source"])))
    code = [c for notebook in notebooks for c in notebook["cells"] if c["cell_type"] == "code"]
    for name in found:
        defines = re.compile(rf"(?m)^((def|class) {usual_name(name)}\b|{usual_name(name)} = )")
        found[name] |= {fingerprint(name, c) for c in code if defines.search("".join(c["source"]))}
    return found


def main():
    known = json.loads(FINGERPRINTS.read_bytes())
    for commit in sys.argv[1:] or [None]:
        for name, found in fingerprints_of(lessons_at(commit)).items():
            known[name] = " ".join(sorted(found.union(known.get(name, "").split())))
    FINGERPRINTS.write_text(json.dumps(known, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
