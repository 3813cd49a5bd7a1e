"""Does D-penicillamine change the course of bilirubin, and which signs and laboratory values go with it?

312 patients of a Mayo Clinic trial in primary biliary cirrhosis were randomized to the drug or placebo, and seen up to
16 times. The drug may move whatever was measured at those visits, so its test adjusts only for age and sex.
"""

import hdstats as hd

visits = hd.datasets.load("pbcseq")
visits["years"] = visits["day"] / 365.25

signs = "ascites + hepato + spiders + edema + factor(stage)"
labs = "albumin + log(alk.phos) + log(ast) + log(platelet) + log(protime)"
model = hd.lmm(
    f"log(bili) ~ trt * years + age + sex + {signs} + {labs} + (years | id)",
    visits,
    randomized="trt",
    baseline="age + sex",
    missing="drop",
)
result = model.fit()
print(result.summary())
print()
print(result.refit().summary())
print()
print(result.fdr(q=0.1))
