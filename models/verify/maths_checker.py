"""A program that reads right answers and a response on each line, and prints whether it agrees with one of them."""

import json
import logging
import sys


def serve() -> None:
    from math_verify import parse, verify

    logging.disable(logging.WARNING)  # It quotes each response that takes too long.
    print("ready", flush=True)
    for line in sys.stdin:
        rights, response = json.loads(line)
        print(verify([form for right in rights for form in parse(right)], parse(response)), flush=True)


if __name__ == "__main__":
    serve()
