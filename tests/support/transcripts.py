"""Comparing what a command prints with what a guide shows, although the model, the machine and the day differ.

Headings, fixed sentences, file names and counts of files must be the same. Answers, figures and times may differ.
"""

import re

# Each pattern is replaced in turn. A line that becomes empty is not compared.
_UNSTABLE = [
    (r"^…$", ""),
    # Answers
    (r"^(    [a-z_]+:) .*", r"\1"),  # a field's value
    (r"^    (?![a-z_]+:$).*", ""),  # a summary, a reply or a doubt
    (r"^Review  .*", ""),  # There may be nothing to review.
    (r"  \S+ \(\d+%\)", "  LABEL"),
    (r": label (\S+ → |confirmed as )\S+$", ": label LABEL"),
    # Figures
    (r"^(Time|Cost|Energy|A night|Accuracy|To review|Throughput)  .*", r"\1"),
    (r"^\d+% to \d+%  .*", ""),  # Which bands of confidence have documents depends on the answers.
    (r"^(\S+|\(\d+\) \S+)  +[\d% ]*%[\d% ]*$", r"\1"),  # a row of scores
    (r"\S+  +\S+/demo/inbox$", "MODEL FOLDER"),  # a row of `status`
    (r"\s+", " "),
]
# The answers decide which files these commands list.
_DEPENDS_ON_ANSWERS = re.compile(r"nightmill results .*--(review|label)\b|^ls sorted/")


def stable_part(line):
    for pattern, replacement in _UNSTABLE:
        line = re.sub(pattern, replacement, line)
    return line.strip()


def missing_lines(command, shown, printed):
    """Return the lines shown whose stable part the command did not print, in that order."""
    if _DEPENDS_ON_ANSWERS.search(command):
        return []
    left, missing = [stable_part(line) for line in printed], []
    for line in shown:
        if not (wanted := stable_part(line)):
            continue
        if wanted in left:
            del left[: left.index(wanted) + 1]
        else:
            missing.append(line)
    return missing
