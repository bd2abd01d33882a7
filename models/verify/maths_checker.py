"""A program that reads pairs of a right answer and a response, a line each, and prints whether they agree."""

import json
import logging
import sys


def serve() -> None:
    from math_verify import parse, verify

    logging.disable(logging.WARNING)  # It quotes each response that takes too long.
    print("ready", flush=True)
    for line in sys.stdin:
        right, response = json.loads(line)
        print(verify(parse(right), parse(response)), flush=True)


if __name__ == "__main__":
    serve()
