"""Fail if the working tree is slower than a commit.

    python benchmarks/compare.py main -k "lars and usual"

Both are built afresh and run the working tree's benchmark cases, without the peers. Two processes
take turns on each case, so that a change in the machine's load hits both. Exit status: 0 if no
case is shown to be slower, 1 if one is, 2 if the comparison could not be made.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from compare_rule import LOOKS, Verdict, judge
from compare_session import ComparisonError, run_session

ROOT = Path(__file__).resolve().parents[1]


def run(command: list[str], folder: Path, **environment: str) -> bytes:
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise ComparisonError(f"{' '.join(command)} failed in {folder}:\n{output[-4000:]}")
    return done.stdout


def export_commit(commit: str, target: Path) -> None:
    archive = run(["git", "archive", "--end-of-options", commit], ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(target, filter="data")


def export_working_tree(target: Path) -> None:
    names = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], ROOT)
    for name in os.fsdecode(names).split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


def isa_in_use() -> str | None:
    """The installed package's instruction set; None where nothing is built yet."""
    try:
        code = "import srcl; print(srcl.kernel_info()['isa'])"
        return run([sys.executable, "-c", code], ROOT).decode().strip()
    except ComparisonError:
        return None


def build(tree: Path, isa: str | None) -> None:
    print(f"Building the {tree.name} for {isa or 'every instruction set'}", flush=True)
    only = {"SRCL_BUILD_ISAS": isa} if isa else {}
    run([sys.executable, "setup.py", "build_ext", "--inplace"], tree, **only)


def compare(trees: list[Path], selection: list[str], threshold: float) -> dict[str, Verdict]:
    """Run sessions of fresh processes, dropping each case as soon as its verdict is clear."""
    sessions: dict[str, list] = {}
    verdicts: dict[str, Verdict] = {}
    open_cases = None
    for count in range(1, LOOKS[-1] + 1):
        print(f"Session {count}: {len(open_cases) if open_cases else 'all'} case(s)", flush=True)
        for case, timings in run_session(trees, selection, open_cases).items():
            sessions.setdefault(case, []).append(timings)
        if not sessions:
            raise ComparisonError("No selected case runs on both sides.")
        open_cases = open_cases or list(sessions)
        if count in LOOKS:
            verdicts |= {
                case: judge(sessions[case], threshold, len(sessions)) for case in open_cases
            }
            open_cases = [case for case in open_cases if verdicts[case].outcome == "unclear"]
            if not open_cases:
                break
    return verdicts


def report(verdicts: dict[str, Verdict]) -> None:
    width = max(map(len, verdicts))
    print(f"\n{'time against the commit':<{width}}  {'wall (99% bounds)':<22}{'CPU':<22}verdict")
    for case, verdict in verdicts.items():
        print(f"{case:<{width}}  {verdict.wall!s:<22}{verdict.cpu!s:<22}{verdict.outcome}")
    if any(verdict.outcome == "unclear" for verdict in verdicts.values()):
        print("\nunclear: too noisy, or too near the threshold, to call either way.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("commit", help="what to compare the working tree with")
    parser.add_argument("files", nargs="*", type=Path, help="benchmark files (default: all)")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="select cases as pytest does")
    parser.add_argument(
        "--threshold", type=float, default=5.0, help="percent of slowdown that counts (default: 5)"
    )
    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.threshold < float("inf"):
        parser.error("--threshold must be a positive percentage")
    for file in arguments.files:
        if not file.exists():
            parser.error(f"{file} does not exist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    files = [str(file.resolve()) for file in arguments.files or [ROOT / "benchmarks"]]
    with tempfile.TemporaryDirectory(prefix="srcl-compare-") as scratch:
        trees = [Path(scratch, "old-commit"), Path(scratch, "working-tree")]
        try:
            export_commit(arguments.commit, trees[0])
            export_working_tree(trees[1])
            isa = os.environ.get("SRCL_ISA") or isa_in_use()
            for tree in trees:
                build(tree, isa)
            verdicts = compare(trees, [*files, "-k", arguments.k], arguments.threshold / 100)
        except ComparisonError as error:
            print(error, file=sys.stderr)
            return 2
    report(verdicts)
    return int(any(verdict.outcome == "slower" for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
