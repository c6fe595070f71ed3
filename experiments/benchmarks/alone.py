"""Time jkm's side of each job alone, to compare versions of JAX or of jkm."""

from experiments.benchmarks.timing import all_jobs, print_rows, time_ours


def measure(name):
    _, times, _ = time_ours(name)
    return [name, f"{min(times[1:]):.3g}", f"{times[0]:.3g}"]


if __name__ == "__main__":
    print_rows(__doc__, ("Job", "jkm (s)", "First call (s)"), measure, all_jobs())
