"""Time whichever jmllc is on the path, whenever a line on standard input asks. It uses only what every release has.

Run as: python scoring_worker.py STORE ROWS.json
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import jmllc


def main() -> None:
    np.empty(2**24, np.uint8)  # as `serve` does, so that glibc keeps its freed blocks
    model, records = jmllc.load(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
    answers = {"kernel": model.card["settings"]["kernel"], "support": len(model.support_ids)}
    print(json.dumps(answers | {"labels": model.label_names, "p": model.predict_proba(records).tolist()}), flush=True)
    for line in sys.stdin:
        start, stop, size = json.loads(line)
        started = time.process_time()
        batches = [model.rows(records[at : at + size]) for at in range(start, stop, size)]
        decoded = time.process_time()
        for rows in batches:
            model.score(rows)
        seconds = time.process_time() - decoded, decoded - started
        print(json.dumps([1e6 * part / (stop - start) for part in seconds]), flush=True)


if __name__ == "__main__":
    main()
