"""Time each job beside its peer, in float64."""

from experiments.benchmarks.timing import all_jobs, measure, print_rows

if __name__ == "__main__":
    times = "Peer (s)", "jkm (s)", "First call (s)", "Peak (GB)"
    header = "Job", "Work", "Peer", *times, "Ratio", "Target", "Answers"
    print_rows(__doc__, header, measure, all_jobs())
