"""The default FDR report on the trial design, in default fits. Target: at most 100."""

from common import conclude, timed

import hdstats as hd


def compare(seed: int) -> dict[str, object]:
    study = hd.simulate.trial(seed=seed)
    model = hd.lmm(study.formula, study.data, unpenalized=study.unpenalized)
    fit, both = timed(model.fit, 5)[0], timed(lambda: model.fit().fdr(), 5)[0]
    return {
        "seed": seed,
        "fit, ms": 1e3 * fit,
        "report, ms": 1e3 * (both - fit),
        "ratio": both / fit - 1,
        "met": both <= 101 * fit,
    }


if __name__ == "__main__":
    conclude([compare(seed) for seed in range(3)])
