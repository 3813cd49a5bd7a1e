"""True and false edges of `hd.graphical`'s default fit on 50 variables, in 20 replicates of each design."""

import numpy as np
import pandas as pd

import hdstats as hd

P, REPLICATES = 50, 20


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
    links = np.triu(links, 1) + np.triu(links, 1).T
    return links + (0.3 - np.linalg.eigvalsh(links)[0] if graph == "random" else 1) * np.eye(P)


def measure(graph: str, n: int) -> dict[str, object]:
    rows = []
    for seed in range(REPLICATES):
        rng = np.random.default_rng(seed)
        precision = precision_of(graph, rng)
        X, truth = rng.multivariate_normal(np.zeros(P), np.linalg.inv(precision), n), np.triu(precision, 1) != 0
        row = {"edges": truth.sum()}
        for name, options in (("SLOPE", {}), ("lasso", {"penalty": "lasso"})):
            found = np.triu(hd.graphical(X, **options).fit().precision, 1) != 0
            true, false = (found & truth).sum(), (found & ~truth).sum()
            row |= {f"{name} true": true, f"{name} false": false, f"{name} FDR": false / max(true + false, 1)}
        rows.append(row)
    return {"graph": graph, "n": n, **pd.DataFrame(rows).mean()}


if __name__ == "__main__":
    table = [measure(graph, n) for graph in ("empty", "chain", "hubs", "random", "cliques") for n in (40, 100, 400)]
    print(pd.DataFrame(table).round(2).to_string(index=False))
