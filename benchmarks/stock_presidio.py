"""Stock Presidio, for the other benchmarks to run in an environment that has `en_core_web_lg`.

Reads a JSON list of groups of texts. Prints, for each group, the CPU seconds taken and each text's findings.
"""

import json
import os
import sys
import time

os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # Use the bundled list; download nothing.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def main() -> None:
    import en_core_web_lg  # noqa: F401  Without it, Presidio would try a download.
    from presidio_analyzer import AnalyzerEngine

    analyzer, results = AnalyzerEngine(), []
    analyzer.analyze("Warm up for Greta Lindqvist, greta@example.com, +44 20 7946 0958.", "en")
    for texts in json.load(sys.stdin):
        start = time.process_time()
        findings = [[(one.start, one.end, one.entity_type) for one in analyzer.analyze(text, "en")] for text in texts]
        results.append({"seconds": time.process_time() - start, "findings": findings})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
