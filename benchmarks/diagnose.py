"""The cost of diagnostics in CPU time, and whether a detectable effect is detected.

Targets: at 200 x 20,000 a diagnosis costs at most 20 SCAD fits; and an effect of the detectable size is found in
70% to 90% of linear and mixed studies, for a stated power of 80%. ``speed`` or ``power`` runs one part.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import fixed, log, report, require

import hdstats as hd

REPLICATES = 400


def cpu_seconds(job: Callable[[], Any]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def model_for(kind: str, y: np.ndarray, X: np.ndarray, **options: Any) -> Any:
    if kind == "mixed":
        return hd.LMM(y, X, groups=np.arange(len(y)) // 4, **options)
    return hd.GLM(y, X, family="binomial", **options) if kind == "logistic" else hd.LM(y, X, **options)


def respond(kind: str, predictor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n = len(predictor)
    if kind == "logistic":
        return 1.0 * (rng.logistic(size=n) < predictor)
    return predictor + rng.normal(size=n) + (kind == "mixed") * np.repeat(rng.normal(size=n // 4), 4)


def cost(kind: str, penalty: str, signals: int, rho: float, select: str | None = None) -> dict[str, object]:
    study = hd.simulate.regression(200, 20_000, rho=rho, n_signals=signals)
    X = np.asfortranarray(study.data.drop(columns="y"))
    y = respond(kind, X @ study.params.to_numpy()[1:], np.random.default_rng(1))
    chosen = hd.penalties.GroupLasso(np.arange(20_000) // 4) if penalty == "group_lasso" else penalty
    results = [model_for(kind, y, X, penalty=chosen).fit(select=select) for _ in range(5)]
    # In turns and the least of each, because other work on the machine only ever adds time.
    jobs = [
        (model_for(kind, y, X, penalty="scad").fit, lambda result=result: str(result.diagnose())) for result in results
    ]
    fit, diagnosis = np.min([list(map(cpu_seconds, pair)) for pair in jobs], axis=0)
    case = {"model": kind, "penalty": penalty, "rho": rho, "selected": len(results[0].selected)}
    return case | {"fit s": fit, "report s": diagnosis, "fits": diagnosis / fit, "met": diagnosis <= 20 * fit}


def diagnosis_costs() -> Iterator[dict[str, object]]:
    """Print every case, and sum them up."""
    cases = [("linear", "scad", 5, 0.5), ("linear", "scad", 10, 0.9), ("linear", "lasso", 10, 0.5, "cv")]
    cases += [("linear", "slope", 5, 0.5), ("linear", "group_lasso", 3, 0.5), ("logistic", "scad", 2, 0.5)]
    rows, mixed = [cost(*case) for case in cases], cost("mixed", "scad", 5, 0.5)
    report(None, [*rows, mixed])
    least, most = (pd.DataFrame(rows).agg(extreme) for extreme in ("min", "max"))
    seconds, fits = f"{least['report s']:.2f} to {most['report s']:.2f}", f"{least['fits']:.0f} to {most['fits']:.0f}"
    job = f"six linear and logistic fits with up to {most['selected']} columns selected"
    yield {
        "job": f"`diagnose()` at 200 × 20,000: {job}",
        "time": f"{seconds} s, or {fits} fits tuned on a path",
        "met": all(row["met"] for row in rows),
    }
    spent = f"{mixed['report s']:.2f} s, or {mixed['fits']:.0f} such fits"
    yield {"job": "The same for a mixed model", "time": spent, "met": mixed["met"]}


def condition_costs() -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(0)
    cases = [(rng.normal(size=(100, 300)), np.arange(300) < size) for size in range(2, 62, 2)]
    checks = {
        "`irrepresentable` at 100 × 300": hd.diagnostics.irrepresentable,
        "`identifiable` at 100 × 300, by one linear program": hd.diagnostics.identifiable,
        "The same with `exact=False`, which stops once bounds settle the verdict": lambda X, beta: (
            hd.diagnostics.identifiable(X, beta, exact=False)
        ),
        "`identifiable` for SLOPE": lambda X, beta: hd.diagnostics.identifiable(X, beta, np.linspace(2, 1, 300)),
    }
    for name, check in checks.items():
        seconds = [cpu_seconds(lambda case=case, check=check: check(*case)) for case in cases]
        log(name, {"longest, ms": 1e3 * max(seconds)})
        yield {"job": name, "time": f"{1e3 * np.mean(seconds):.1f} ms"}


def detection(kind: str, level: str) -> dict[str, object]:
    """Diagnose a study with one signal, then repeat it with a second of the size that was called detectable."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(REPLICATES):
        X = rng.normal(size=(200, 300))
        if kind == "mixed":
            X[:, :150] = np.repeat(X[::4, :150], 4, axis=0)
        column = 0 if level == "subject-level" else 298
        diagnosis = model_for(kind, respond(kind, X[:, -1], rng), X, penalty="scad").fit().diagnose()
        effect = diagnosis.detectable["per unit"].iloc[column]
        result = model_for(kind, respond(kind, X[:, -1] + effect * X[:, column], rng), X, penalty="scad").fit()
        pvalue = result.debiased(f"x{column}")["p-value"].iloc[0]
        outcomes.append((effect, pvalue < 0.05 / 300, f"x{column}" in result.selected))
    effect, tested, selected = np.mean(outcomes, axis=0)
    return {
        "model": kind.capitalize() if level == "all" else f"{kind.capitalize()}, {level}",
        "mean detectable effect": fixed(effect, 2),
        "significant": f"{tested:.0%}",
        "selected by SCAD": f"{selected:.0%}",
        # The report warns that a GLM's figure is too hopeful.
        "met": np.nan if kind == "logistic" else 0.7 <= tested <= 0.9,
    }


if __name__ == "__main__":
    verdicts = []
    if "power" not in sys.argv:
        verdicts.append(report("diagnose_speed", [*diagnosis_costs(), *condition_costs()]))
    if "speed" not in sys.argv:
        levels = [("linear", "all"), ("mixed", "subject-level"), ("mixed", "visit-level"), ("logistic", "all")]
        verdicts.append(report("diagnose_power", [detection(*each) for each in levels]))
    require(*verdicts)
