"""Print the time and memory of whole commands of the task embedding, against the encoder's own.

    python benchmarks/embedding_speed.py [--count 600] [--side 512] [--encoder NAME_OR_FOLDER]

Each command is a new process on one thread, over generated grey PNG files. The encoder's own time
is that of importing and loading it, and of its forward passes, within that same run. A quarter of
the pictures are fitted too, to show how the peak memory grows. It runs on Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

COMMAND = """
import json, resource, sys, time
from srcl.cli import main
from srcl.features import _embedding, _encoder

spent = {"loading": 0.0, "passes": 0.0}

def timed(function, name):
    def call(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        spent[name] += time.perf_counter() - start
        return result
    return call

_embedding.open_encoder = timed(_embedding.open_encoder, "loading")
_encoder.Encoder.__call__ = timed(_encoder.Encoder.__call__, "passes")
main(sys.argv[1:], standalone_mode=False)
print(json.dumps(spent | {"peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3}))
"""


def write_study(folder, count, side):
    """Write pictures of a dark band whose width is the grade, and tables of all and a quarter."""
    rng, rows = np.random.default_rng(0), ["file,grade,group"]
    (folder / "pictures").mkdir()
    for index, grade in enumerate(rng.uniform(0, 4, count)):
        shades = rng.normal(150, 20, (24, 24))
        shades[10 : 11 + round(grade)] -= 80
        smooth = Image.fromarray(shades.clip(0, 255).astype(np.uint8)).resize((side, side))
        smooth.save(folder / "pictures" / f"{index}.png")
        rows.append(f"pictures/{index}.png,{grade},{index // 2}")
    (folder / "all.csv").write_text("\n".join(rows))
    (folder / "quarter.csv").write_text("\n".join(rows[: count // 4 + 1]))


def run(name, *words):
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", COMMAND, *words, "--jobs=1"])
    whole, spent = time.perf_counter() - start, json.loads(printed.splitlines()[-1])
    print(
        f"| {name} | {whole:.1f} | {spent['loading']:.1f} | {spent['passes']:.1f} "
        f"| {whole / (spent['loading'] + spent['passes']):.2f} | {spent['peak']:.0f} |"
    )
    return spent["peak"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=600, help="pictures")
    parser.add_argument("--side", type=int, default=512, help="of each picture, in pixels")
    parser.add_argument("--encoder", default="facebook/dinov2-small")
    arguments = parser.parse_args()
    count, options = arguments.count, ["--task=embedding", f"--encoder={arguments.encoder}"]

    print("| job | whole, s | loading, s | passes, s | whole over those two | peak, MB |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_study(folder, count, arguments.side)
        few, many = (
            run(f"`fit`, {n}", "fit", folder / table, *options, "-o", folder / f"{n}.srcl")
            for table, n in (("quarter.csv", count // 4), ("all.csv", count))
        )
        model, output = folder / f"{count}.srcl", folder / "grades.csv"
        run(f"`grade`, {count}", "grade", model, folder / "pictures", "-o", output)
    print(
        f"Each further reference took {1e3 * (many - few) / (count - count // 4):.0f} kB. "
        f"Its picture, as the floats that are resized, has {4 * arguments.side**2 / 1e3:.0f} kB."
    )


if __name__ == "__main__":
    main()
