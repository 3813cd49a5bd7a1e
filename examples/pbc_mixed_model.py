"""Which clinical signs and laboratory values follow bilirubin in primary biliary cirrhosis?

312 patients of a Mayo Clinic trial were randomized to D-penicillamine or placebo and seen up to 16 times.
Treatment and time stay in the model; SCAD chooses among the other variables and their changes over time.
"""

import hdstats as hd

visits = hd.datasets.load("pbcseq")
visits["years"] = visits["day"] / 365.25

candidates = """age + sex + ascites + hepato + spiders + edema + factor(stage)
    + albumin + log(alk.phos) + log(ast) + log(platelet) + log(protime)"""
model = hd.lmm(
    f"log(bili) ~ trt * years + ({candidates}) * years + (years | id)",
    visits,
    penalty="scad",
    unpenalized="trt * years",
    missing="drop",
)
result = model.fit()
print(result.summary())
print()
print(result.refit().summary())
