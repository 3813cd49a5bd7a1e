"""Which of 2,307 genes go with the gene G0927, among tumours of one type?

This is the README's example. It draws its picture, which needs matplotlib:

    python examples/gene_sets.py docs/gene_sets.svg
"""

import sys

import matplotlib.pyplot as plt

import hdstats as hd

tumours = hd.datasets.load("khan")
result = hd.lm("G0927 ~ C(Y) + cols('G*')", tumours, unpenalized="C(Y)").fit()
refit, report = result.refit(), result.fdr(q=0.1)

plt.rcParams.update({"axes.titlelocation": "left", "axes.titlesize": 11, "svg.hashsalt": "hdstats"})
figure = plt.figure(figsize=(8.5, 3.6), layout="constrained")
top, bottom = figure.subfigures(2, 1, hspace=0.05)
textbook, adjusted = top.subplots(1, 2, sharex=True, gridspec_kw={"wspace": 0.06})

refit.nominal.plot_forest(result.selected, ax=textbook)
textbook.set(title="A. Textbook tests ignore the selection", xlabel="coefficient (95% interval)")
refit.plot_forest(result.selected, ax=adjusted)
adjusted.set(title="B. Adjusted for 2,307 candidates", xlabel="coefficient (95% family-wise interval)")
report.plot(bottom.subplots()).set(
    title="C. Findings at a false discovery rate of 0.1", xlabel="each gene's probability of an effect, stacked"
)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "gene_sets.svg", metadata={"Date": None})
