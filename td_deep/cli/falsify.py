"""`td-deep falsify`."""

import argparse
from collections.abc import Sequence

from td_deep.tools.falsify.api import falsify
from td_deep.tools.falsify.limits import Limits


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "td-deep falsify",
        description="Search for the smallest problem on which a rule diverges.",
        epilog="The exit status is 0 if none is found, 1 if one is, 2 for bad input and 70 for a crash. "
        "For example: td-deep falsify rule=td target=hard",
        argument_default=argparse.SUPPRESS,
    )
    add, usual = parser.add_argument, Limits()
    add(
        "overrides", nargs="*", default=[], metavar="KEY=VALUE", help="linear and off-policy, unless they say"
    )
    add("--file", default="counterexample.json", help="for the problem, .json or .yaml (%(default)s)")
    add("--config-dir", "-cd", help="a folder with configs of your own")
    add("--seconds", type=float, help=f"of searching ({usual.seconds:g}, unless --problems is given)")
    add("--problems", type=int, metavar="N", help="stop after so many")
    add("--seed", type=int, help="of the search (0)")
    add("--no-known", dest="known", action="store_false", help="skip the known counterexamples")
    add("--states", type=int, metavar="N", help=f"at most ({usual.states})")
    add("--features", type=int, metavar="N", help=f"at most ({usual.features})")
    add("--sampling", choices=("policy", "weights"), help="only a behavior policy, or only state weights")
    add("--max-ratio", type=float, metavar="RATIO", help="cap the importance ratios")
    add("--feature-length", type=float, metavar="L", help=f"of a state's, at most ({usual.feature_length:g})")
    add("--unit-features", action="store_true", help="give every state's features length 1")
    add("--no-endings", dest="endings", action="store_false", help="only problems that go on forever")
    report = falsify(**vars(parser.parse_intermixed_args(arguments)))
    print(report.text)
    raise SystemExit(int(report.found))
