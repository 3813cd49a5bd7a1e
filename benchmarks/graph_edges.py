"""True and false edges among 50 variables.

``graph_edges.py`` counts those of `hd.graphical`'s default fit in 20 replicates; ``graph_edges.py path`` finds the best
graph on the path; ``graph_edges.py fdr [replicates] [first seed]`` measures fdr(), and ``graph_edges.py wide`` does so
among 200 independent variables. Target: an FDR of at most q + 2 SE.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from common import conclude, log, report, require
from scipy import stats

import hdstats as hd

P, REPLICATES, SIZES = 50, 20, (40, 100, 400)
GRAPHS = ("empty", "chain", "hubs", "random", "cliques")
LAWS = {"normal": "Normal", "t5": "t₅", "lognormal": "Mixed lognormals"}


def precision_of(graph: str, rng: np.random.Generator) -> np.ndarray:
    links = np.zeros((P, P))
    if graph == "chain":
        links = -0.4 * np.eye(P, k=1)
    elif graph == "hubs":  # five, with nine neighbours each
        links[np.arange(P) // 10 * 10, np.arange(P)] = -0.28
    elif graph == "cliques":  # ten of five, with partial correlations 0.22
        links = -0.22 * np.kron(np.eye(P // 5), np.ones((5, 5)))
    elif graph == "random":
        links = rng.choice([-1.0, 0, 1], (P, P), p=[1 / P, 1 - 2 / P, 1 / P])
    elif graph == "dense":  # ten variables are each linked to the other forty
        links[:10, 10:] = -0.045
    links = np.triu(links, 1) + np.triu(links, 1).T
    return links + (0.3 - np.linalg.eigvalsh(links)[0] if graph == "random" else 1) * np.eye(P)


def simulate(graph: str, n: int, seed: int, law: str = "normal") -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the true edges above the diagonal. Every law keeps the partial correlations."""
    rng = np.random.default_rng(seed)
    precision = precision_of(graph, rng)
    covariance = np.linalg.inv(precision)
    X = rng.multivariate_normal(np.zeros(P), covariance, n)
    if law == "t5":  # each row has a scale of its own
        X /= np.sqrt(rng.chisquare(5, (n, 1)))
    elif law == "lognormal":
        X = rng.lognormal(size=(n, P)) @ np.linalg.cholesky(covariance).T
    return X, np.triu(precision, 1) != 0


def counts(result: hd.beyond.GraphResult, truth: np.ndarray) -> tuple[int, int]:
    found = np.triu(result.precision, 1) != 0
    return (found & truth).sum(), (found & ~truth).sum()


def measure(graph: str, n: int) -> pd.Series:
    rows = []
    for seed in range(REPLICATES):
        X, truth = simulate(graph, n, seed)
        row = {"edges": truth.sum()}
        for name, options in (("SLOPE", {}), ("lasso", {"penalty": "lasso"})):
            true, false = counts(hd.graphical(X, **options).fit(), truth)
            row |= {f"{name} true": true, f"{name} false": false, f"{name} FDR": false / max(true + false, 1)}
        rows.append(row)
    log(f"{graph}, n = {n}", means := pd.DataFrame(rows).mean())
    return means


def default_fits(graph: str) -> dict[str, str]:
    means = {n: measure(graph, n) for n in SIZES}
    row = {"graph (edges)": f"{graph.capitalize()} ({means[SIZES[0]]['edges']:.0f})"}
    for name, n in product(("SLOPE", "lasso"), SIZES):
        row[f"{name}, n = {n}"] = f"{means[n][f'{name} true']:.1f} / {means[n][f'{name} false']:.2f}"
    return row


def best_on_path(graph: str, n: int) -> dict[str, object]:
    """The graph with the fewest missed and false edges, which only the truth can pick."""
    best = []
    for seed in range(REPLICATES):
        X, truth = simulate(graph, n, seed)
        path = hd.graphical(X).fit_path()
        best.append(max((counts(path.at(lam), truth) for lam in path.lambdas), key=lambda pair: pair[0] - pair[1]))
    true, false = np.mean(best, axis=0)
    return {"graph": graph.capitalize(), "rows": n, "true edges": true, "false edges": false}


def discoveries(graph: str, law: str, n: int, q: float, replicates: int = 100, first: int = 0) -> tuple[str, bool]:
    """The mean numbers of true / false ones with their FDR, and whether that meets its target."""
    found = []
    for seed in range(first, first + replicates):
        X, truth = simulate(graph, n, seed, law)
        pairs = hd.graphical(X).fit(1).fdr(q).discoveries  # they do not depend on lambda
        true = sum(truth[int(source[1:]), int(target[1:])] for source, target in pairs)
        found.append((true, len(pairs) - true, (len(pairs) - true) / max(len(pairs), 1)))
    (true, false, rate), error = np.mean(found, axis=0), stats.sem(found)[2]
    log(f"{graph}, {law}, n = {n}, q = {q}", {"FDR": rate, "SE": error})
    return f"{true:.1f} / {false:.2f} ({rate:.3f})", rate <= q + 2 * error


def fdr_row(graph: str, law: str, *runs: int) -> dict[str, object]:
    row, verdicts = {"graph": graph.capitalize(), "distribution": LAWS[law]}, []
    for n, q in [*product(SIZES, [0.1]), (400, 0.01)]:
        row[f"{n} rows, q = {q}"], met = discoveries(graph, law, n, q, *runs)
        verdicts.append(met)
    return row | {"met": all(verdicts)}


def wide_null(n: int, p: int, replicates: int = 200) -> dict[str, object]:
    """Among independent variables, the FDR is the chance of any discovery."""
    found = []
    for seed in range(replicates):
        X = np.random.default_rng(seed).normal(size=(n, p))
        models = hd.graphical(X, penalty="lasso"), hd.graphical(covariance=np.cov(X.T), nobs=n, penalty="lasso")
        found.append([bool(model.fit(1).fdr(0.1).discoveries) for model in models])
    rates = np.mean(found, axis=0)
    met = rates.max() <= 0.1 + 2 * np.sqrt(0.09 / replicates)
    return {"n": n, "p": p, "from rows": rates[0], "from the covariance": rates[1], "met": met}


if __name__ == "__main__":
    if sys.argv[1:2] == ["fdr"]:
        designs = [*product([*GRAPHS, "dense"], ["normal"]), *product(["empty", "random"], ["t5", "lognormal"])]
        conclude([fdr_row(*design, *map(int, sys.argv[2:])) for design in designs], "graph_fdr")
    elif sys.argv[1:] == ["wide"]:
        require(report(None, [wide_null(n, 200) for n in (12, 20, 60)]))
    elif sys.argv[1:]:
        report("graph_path", [best_on_path("random", 400)])
    else:
        report("graph_edges", map(default_fits, GRAPHS))
