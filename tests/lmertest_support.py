"""The tables behind ``reference/lmertest.json``."""

from functools import cache

from support import stored, table

import hdstats as hd

ANSWERS = stored("lmertest")


@cache
def study(name):
    if name == "pbcseq":
        visits = hd.datasets.load("pbcseq").query("id <= 60")
        return visits.assign(year=visits.day / 365, period=visits.day // 730, cohort=visits.id // 8)
    if name == "uneven":
        return table("cake.csv").query("(index + 1) % 7 != 0 and (index + 1) % 11 != 0")
    if name == "holes":
        return study("uneven").query("not (recipe == 'A' and temp == 175) and not (recipe == 'B' and temp == 205)")
    return hd.datasets.load(name) if name == "epil" else table(f"{name}.csv")
