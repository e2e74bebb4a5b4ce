"""How far the starter's grades move between visits, on the GRAPE patients that it never saw.

    python benchmarks/visits.py GRAPE/CFP

The folder holds photographs or disc crops of GRAPE (Huang et al., 2023; CC0), named as 12_OD_3.jpg
for the patient, eye and visit. No shipped number is fitted on patients whose number divides by 4.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np


def grade(folder):
    named = [(path.name, *path.stem.split("_")) for path in sorted(folder.glob("*_O[DS]_*.jpg"))]
    held_out = [row for row in named if int(row[1]) % 4 == 0 and row[3].isdecimal()]
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "visits.csv")
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("file", "patient", "eye", "visit"), *held_out])
        command = ["grade", "starter:disc", table, "--images", folder, "--json"]
        done = subprocess.run([sys.executable, "-m", "srcl.cli", *command], stdout=subprocess.PIPE)
    return json.loads(done.stdout)["results"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    rows, eyes = grade(parser.parse_args().folder), defaultdict(list)
    for row in sorted(rows, key=lambda row: int(row["visit"])):
        if row["grade"] is not None:
            eyes[row["patient"], row["table_eye"]].append(row)
    followed = [visits for visits in eyes.values() if len(visits) > 1]
    steps = np.abs(np.concatenate([np.diff([row["grade"] for row in each]) for each in followed]))
    later = [row for visits in followed for row in visits[1:]]
    ever = np.mean([any(row["changed"] for row in visits) for visits in followed])
    print(f"{len(rows)} photographs, of which {sum(map(len, eyes.values()))} have a grade.")
    print(f"95% of {len(steps)} consecutive visits differ by under {np.quantile(steps, 0.95):.3f}.")
    print(f"The median limit is {np.median([row['change_limit'] for row in later]):.3f}.")
    print(f"Called changed: {np.mean([row['changed'] for row in later]):.1%} of the later visits,")
    print(f"and {ever:.1%} of the {len(followed)} eyes at some visit.")


if __name__ == "__main__":
    main()
