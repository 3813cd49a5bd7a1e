"""The cells of the calibration grid. Each draws a data set, and gives its model and what is true of it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import signal, special

import hdstats as hd
from hdstats.models import Model

LABS = ["albumin", "alk.phos", "ast", "bili", "platelet", "protime"]
BARS = {
    "none": "",
    "intercept": " + (1 | subject)",
    "slope": " + (time || subject)",
    "nested": " + (1 | centre/subject)",
    "batch": " + (1 | batch)",
    "crossed": " + (1 | subject) + (1 | batch)",
    **{name: f" + {name}(time | subject)" for name in ("us", "ar1", "toeph")},
    "us by arm": " + us(time | arm / subject)",
    "intercept and sp_exp": " + (1 | subject) + sp_exp(time | subject)",
}


@dataclass(frozen=True)
class Replicate:
    model: Model
    null_terms: list[str]  # unpenalized coefficients that are 0
    signals: set[str] | None  # the candidates that matter; None where that is not known


@dataclass(frozen=True)
class Trial:
    """Subjects in two arms that do not differ. With `planted` effects, up to three candidates matter.

    `genes`, `labs` and `sites` count the candidates that vary by subject, by visit and by centre. `source` is "normal",
    "skewed", "correlated", "khan", "pbcseq", or a CSV file with a row for each sample.
    """

    subjects: int
    visits: int = 1
    genes: int = 0
    labs: int = 0
    sites: int = 0
    source: str = "normal"
    random: str = "intercept"  # the model's random effects or residual covariance: a key of BARS
    errors: str = "right"
    family: str = "gaussian"
    by_time: bool = False  # the candidates are the genes' interactions with time
    randomized: bool = False  # the arm moves the first lab, and the model is told that it was randomized

    def __str__(self) -> str:
        counts = {"genes × time" if self.by_time else "genes": self.genes, "labs": self.labs, "by centre": self.sites}
        columns = " + ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        details = [
            f"{self.subjects} × {self.visits}",
            columns if self.source == "normal" else f"{columns} ({self.source.split('/')[-1].split('.')[0]})",
            self.random if self.random != "none" else "no random effects",
        ]
        details += [each for each in (self.errors, self.family) if each not in ("right", "gaussian")]
        return ", ".join([*details, "a lab that the arm moves"] if self.randomized else details)

    def draw(self, rng: np.random.Generator, planted: bool) -> Replicate:
        data = self._layout(rng)
        subject, time, arm = (data[name].to_numpy() for name in ("subject", "time", "arm"))
        X, level = self._candidates(rng, data), rng.normal(size=self.subjects)
        eta = time + self._random_effects(rng, data, level)
        if self.randomized:
            X["lab_0"] = 1.5 * arm + 0.8 * level[subject] + 0.5 * X["lab_0"]
        if self.errors == "confounded":  # one factor shifts the arm's odds and 100 genes, which each matter a little
            factor = (0.7 * (arm[:: self.visits] - 0.5) * 2 + rng.normal(scale=0.7, size=self.subjects))[subject]
            X.iloc[:, -100:] += 0.5 * factor[:, None]
            eta += X.iloc[:, -100:].to_numpy().sum(axis=1) / 100
        if self.errors == "hidden batch":  # it shifts a third of the columns and, beside any signals, the response
            batch = (rng.permutation(self.subjects) % 2 - 0.5)[subject]
            X += np.outer(batch, rng.normal(scale=1.5, size=X.shape[1]) * (rng.uniform(size=X.shape[1]) < 1 / 3))
            eta += 2 * batch * planted
        effects = self._effects(rng, list(X.columns[:-100] if self.errors == "confounded" else X.columns), planted)
        for name, effect in effects.items():
            eta += effect * ((X[name] - X[name].mean()) / X[name].std()).to_numpy() * (time if self.by_time else 1)
        data = pd.concat([data.assign(y=self._response(rng, data, eta)), X], axis=1)
        if self.errors == "dropout":  # at random: a high response makes a subject likelier to leave
            leaves = rng.uniform(size=len(data)) < special.expit(data["y"] - data["y"].mean() - 1.5)
            data = data[leaves.groupby(subject).cumsum() == leaves]
        signals = {f"{name}:time" if self.by_time else name for name in effects}
        known = self.errors != "confounded" and not self.randomized
        return Replicate(self._model(data), ["arm", "arm:time"][: self.visits], signals if known else None)

    def _layout(self, rng: np.random.Generator) -> pd.DataFrame:
        """Arms are of equal size, but for unequal variances, which then do most harm."""
        subject = np.arange(self.subjects).repeat(self.visits)
        treated = self.subjects // (4 if self.errors == "unequal variances" else 2)
        return pd.DataFrame(
            {
                "subject": subject,
                "centre": subject % 8,
                "batch": rng.permutation(len(subject)) % 5,
                "time": np.tile(np.linspace(0, 1, self.visits), self.subjects),
                "arm": (rng.permutation(self.subjects) < treated).astype(float)[subject],
            }
        )

    def _candidates(self, rng: np.random.Generator, data: pd.DataFrame) -> pd.DataFrame:
        blocks = {
            "gene": self._columns(rng, self.subjects, self.genes)[data["subject"]],
            "lab": self._labs(rng),
            "site": rng.normal(size=(8, self.sites))[data["centre"]],
        }
        if self.random in ("batch", "crossed"):  # a batch shifts whatever is measured in it
            measured = "lab" if self.labs else "gene"
            blocks[measured] += rng.normal(scale=0.5, size=(5, blocks[measured].shape[1]))[data["batch"]]
        return pd.concat([pd.DataFrame(X).add_prefix(f"{name}_") for name, X in blocks.items()], axis=1)

    def _labs(self, rng: np.random.Generator) -> np.ndarray:
        if self.source == "pbcseq":  # each six columns are the courses of other patients
            courses = _courses(self.visits)
            drawn = [courses[rng.permutation(len(courses))[: self.subjects]] for _ in range(0, self.labs, len(LABS))]
            return np.concatenate(drawn, axis=2).reshape(self.subjects * self.visits, -1)[:, : self.labs]
        X = self._columns(rng, self.subjects * self.visits, self.labs)
        if self.errors == "serial":  # columns that drift as the errors do
            return _autoregressive(X.reshape(self.subjects, self.visits, -1), 1).reshape(X.shape)
        return X

    def _columns(self, rng: np.random.Generator, n: int, p: int) -> np.ndarray:
        X = rng.normal(size=(n, p))
        if self.source in ("normal", "pbcseq") or p == 0:
            return X
        if self.source == "skewed":
            return np.exp(X)
        if self.source == "correlated":
            return _autoregressive(X, 1)
        real = _samples(self.source)
        X = real[np.ix_(rng.permutation(len(real))[:n], rng.permutation(real.shape[1])[:p])]
        return (X - X.mean(axis=0)) / X.std(axis=0)

    def _effects(self, rng: np.random.Generator, names: list[str], planted: bool) -> dict[str, float]:
        """Of a size that is found in some runs and missed in others."""
        count = 50 if self.errors == "50 weak effects" else 3
        chosen = rng.choice([name for name in names if not name.startswith("site")], count * planted, replace=False)
        scale = {"gaussian": 1.0, "binomial": 1.5}.get(self.family, 0.6) * min((50 / self.subjects) ** 0.5, 1.5)
        scale *= (3 / count) ** 0.5
        sizes = [scale * (0.4 if name.startswith("lab") and self.family == "gaussian" else 1) for name in chosen]
        return {str(name): size * rng.choice([-1, 1]) for name, size in zip(chosen, sizes, strict=True)}

    def _random_effects(self, rng: np.random.Generator, data: pd.DataFrame, level: np.ndarray) -> np.ndarray:
        total = level[data["subject"]] * (self.visits > 1)
        if self.random == "slope" or self.errors == "omitted slope":
            spread = 0.5 if self.random == "slope" else 1.5
            total = total + rng.normal(scale=spread, size=self.subjects)[data["subject"]] * data["time"].to_numpy()
        if self.random == "nested":
            total = total + rng.normal(scale=0.7, size=8)[data["centre"]]
        if self.random in ("batch", "crossed"):
            total = total + rng.normal(scale=0.5, size=5)[data["batch"]]
        return total * (0.6 if self.family in ("poisson", "overdispersed") else 1)

    def _response(self, rng: np.random.Generator, data: pd.DataFrame, eta: np.ndarray) -> np.ndarray:
        if self.family == "binomial":
            return rng.binomial(1, special.expit(eta - 0.5))
        if self.family != "gaussian":
            return rng.poisson(np.exp(eta + 0.5) * (rng.gamma(2, 0.5, len(eta)) if self.family != "poisson" else 1))
        noise = rng.standard_t(3, len(eta)) / 3**0.5 if self.errors == "heavy tails" else rng.normal(size=len(eta))
        if self.errors == "serial":
            noise = 2 * _autoregressive(noise.reshape(self.subjects, -1), 1).ravel()
        if self.errors == "unequal variances":
            noise *= (1 + 2 * data["arm"].to_numpy()) * (1 + data["time"].to_numpy()) / 2
        return eta + noise * (0.5 if self.visits > 1 else 1)

    def _model(self, data: pd.DataFrame) -> Model:
        fixed = "arm * time" if self.visits > 1 else "arm"
        counts = {"gene": self.genes, "lab": self.labs, "site": self.sites}
        candidates = " + ".join(f"cols('{name}_*')" for name, count in counts.items() if count)
        formula = f"y ~ {candidates}{':time' if self.by_time else ''} + {fixed}{BARS[self.random]}"
        options = {"unpenalized": fixed}
        if self.randomized:
            options |= {"randomized": "arm", "baseline": "cols('gene_*')"}
        if self.family == "gaussian":
            return (hd.lm if self.random == "none" else hd.lmm)(formula, data, **options)
        family = "binomial" if self.family == "binomial" else "poisson"
        return (hd.glm if self.random == "none" else hd.glmm)(formula, data, family, **options)


@dataclass(frozen=True)
class Sham:
    """A bundled study whose patients get a second, inert treatment at random."""

    study: str
    random: str = "1"

    def __str__(self) -> str:
        return f"sham arm in {self.study}, ({self.random} | patient)".replace("|", "\\|")

    def draw(self, rng: np.random.Generator, planted: bool) -> Replicate:
        data, response, candidates, family = _study(self.study)
        patients = pd.factorize(data["patient"])[0]
        data = data.assign(sham=(rng.permutation(patients.max() + 1) % 2)[patients])
        formula = f"{response} ~ sham * time + {candidates} + ({self.random} | patient)"
        model = hd.glmm(formula, data, family, unpenalized="sham * time", missing="drop")
        return Replicate(model, ["sham", "sham:time"], None)


def _autoregressive(X: np.ndarray, axis: int, rho: float = 0.8) -> np.ndarray:
    """Stationary AR(1) series along an axis, from standard normal innovations."""
    X = np.moveaxis(X, axis, 0).copy()
    X[1:] *= np.sqrt(1 - rho**2)
    return np.moveaxis(signal.lfilter([1], [1, -rho], X, axis=0), 0, axis)


@cache
def _samples(source: str) -> np.ndarray:
    table = hd.datasets.load("khan") if source == "khan" else pd.read_csv(source)
    return table.drop(columns=["y", "Y"], errors="ignore").select_dtypes("number").to_numpy()


@cache
def _courses(visits: int) -> np.ndarray:
    """Patients x visits x labs, on the labs' own skewed scales."""
    data = hd.datasets.load("pbcseq").dropna(subset=LABS).groupby("id").head(visits)
    X = data.loc[data.groupby("id")["id"].transform("size") == visits, LABS].to_numpy(dtype=float)
    return ((X - X.mean(axis=0)) / X.std(axis=0)).reshape(-1, visits, len(LABS))


@cache
def _study(name: str) -> tuple[pd.DataFrame, str, str, str]:
    data = hd.datasets.load(name)
    if name == "pbcseq":
        labs = "age + sex + albumin + log(alk.phos) + log(ast) + log(platelet) + log(protime)"
        return data.assign(patient=data["id"], time=data["day"] / 365.25), "log(bili)", labs, "gaussian"
    if name == "toenail":
        return data.assign(patient=data["patientID"]), "outcome", "treatment + treatment:time", "binomial"
    return data.assign(patient=data["subject"], time=data["period"]), "y", "trt + lbase + lage", "poisson"


def grid(files: list[str]) -> dict[str, list[Trial | Sham]]:
    """The cells, by the question that they ask. Each file adds cells of its own real columns."""
    return {
        "Shapes": [
            *(Trial(60, genes=p, random="none") for p in (12, 30, 55, 62, 1200)),
            Trial(15, genes=300, random="none"),
            *(Trial(52, 3, labs=p) for p in (31, 50, 98, 106, 140, 160)),
            *(Trial(52, 3, genes=p) for p in (24, 48, 54, 500)),
            *(Trial(52, 3, labs=p, random="slope") for p in (48, 56, 120)),
            Trial(10, 5, genes=100, labs=100),
            Trial(10, 8, labs=70),
            Trial(20, 2, genes=400, labs=400),
            Trial(20, 4, genes=18),
            Trial(200, 2, genes=200, labs=200),
        ],
        "Designs": [
            Trial(52, 3, genes=250, labs=250, random="slope"),
            Trial(48, 3, genes=100, labs=50, sites=20, random="nested"),
            Trial(48, 3, genes=100, labs=100, random="crossed"),
            Trial(60, genes=300, random="batch"),
            Trial(52, 3, genes=200, random="none"),
            Trial(60, 3, genes=150, labs=150, randomized=True),
            Trial(60, genes=150, labs=10, random="batch", randomized=True),
        ],
        "Columns": [
            Trial(100, genes=300, source="correlated", random="none"),
            Trial(60, genes=500, source="skewed", random="none", errors="heavy tails"),
            Trial(60, genes=20, source="skewed", random="none", errors="heavy tails"),
            Trial(60, 4, labs=120, source="pbcseq"),
            *(
                cell
                for source in ("khan", *files)
                for cell in (
                    Trial(70, genes=1000, source=source, random="none"),
                    Trial(50, 3, genes=500, source=source),
                    Trial(60, genes=500, source=source, random="none", family="binomial"),
                    *(
                        Trial(70, genes=1000, source=source, random="none", errors=errors)
                        for errors in ("heavy tails", "50 weak effects", "hidden batch")
                    ),
                )
            ),
        ],
        "Errors": [
            Trial(40, 6, genes=100, labs=100, errors="serial"),
            Trial(8, 6, genes=50, errors="omitted slope", by_time=True),
            Trial(15, 8, labs=30, errors="serial"),
            Trial(50, 4, labs=120, source="pbcseq", errors="serial"),
            Trial(50, 4, genes=100, labs=100, errors="omitted slope"),
            Trial(50, 4, genes=200, errors="omitted slope", by_time=True),
            Trial(20, 8, genes=100, errors="omitted slope", by_time=True),
            Trial(100, 4, genes=30, errors="omitted slope", by_time=True),
            Trial(48, 4, genes=100, labs=100, errors="unequal variances"),
            Trial(60, genes=15, random="none", errors="unequal variances"),
            Trial(60, genes=300, random="none", errors="unequal variances"),
            Trial(50, 3, genes=100, labs=100, errors="heavy tails"),
            Trial(50, 5, genes=100, labs=100, random="slope", errors="dropout"),
            Trial(100, genes=300, random="none", errors="hidden batch"),
            Trial(100, genes=300, random="none", errors="confounded"),
            Trial(60, 3, genes=300, errors="confounded"),
        ],
        "Residual covariances": [
            Trial(50, 4, genes=500, random="us"),
            Trial(20, 4, genes=100, labs=100, random="us", errors="serial"),
            Trial(50, 5, genes=100, labs=100, random="us", errors="dropout"),
            Trial(50, 4, genes=200, random="us", errors="omitted slope", by_time=True),
            Trial(48, 4, genes=100, labs=100, random="us by arm", errors="unequal variances"),
            Trial(50, 3, genes=500, source="khan", random="toeph", errors="heavy tails"),
            Trial(50, 4, genes=100, labs=100, random="ar1", errors="omitted slope"),
            Trial(40, 6, genes=100, labs=100, random="intercept and sp_exp", errors="serial"),
        ],
        "Binary and count responses": [
            Trial(30, genes=600, random="none", family="binomial"),
            Trial(100, genes=200, random="none", family="binomial"),
            Trial(200, genes=40, random="none", family="binomial"),
            Trial(100, genes=200, random="none", family="overdispersed"),
            Trial(57, genes=300, source="khan", random="batch", family="binomial"),
            Trial(60, 4, genes=50, labs=50, family="binomial"),
            Trial(60, 6, genes=100, family="binomial", errors="omitted slope"),
            Trial(50, 3, genes=100, family="poisson"),
            Trial(40, 4, genes=30, labs=30, family="overdispersed", errors="omitted slope"),
        ],
        "Sham arms in real studies": [Sham("pbcseq"), Sham("pbcseq", "time"), Sham("toenail"), Sham("epil")],
    }
