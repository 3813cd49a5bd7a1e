"""Joins a design, which has names and labels, to the fitting code, which has only arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdstats.design import Design
from hdstats.design.groups import Groups
from hdstats.design.row_labels import read_clusters
from hdstats.families import GAUSSIAN, Family
from hdstats.fitting.generalized import Generalized
from hdstats.fitting.grouping import Grouping
from hdstats.fitting.likelihood import Likelihood
from hdstats.fitting.linear import Linear
from hdstats.fitting.mixed import Mixed
from hdstats.fitting.sample import Sample
from hdstats.imputed import impute, wants_imputation
from hdstats.storage import Dense, Storage


@dataclass(frozen=True)
class Specification:
    """What a model assumes about its response, whatever the data and the penalty."""

    family: Family = GAUSSIAN
    overdispersion: bool = True
    covariance: str = "unstructured"
    reml: bool = True

    def bind(self, design: Design) -> "Study":
        """Check that the model can be fitted to these data."""
        self.family.check_response(design.response, design.y)
        design, gaps = impute(design) if wants_imputation(design) else (design, None)
        ones, random = np.ones(len(design.y)), design.random
        sample = Sample(
            X=design.X if isinstance(design.X, Storage) else Dense(design.X),
            intercept=design.intercept,
            y=design.y,
            precision=(ones if design.weights is None else design.weights)
            * (1 if design.trials is None else design.trials),
            repeats=ones if design.freq_weights is None else design.freq_weights,
            offset=0 * ones if design.offset is None else design.offset,
            grouping=Grouping.build(random.codes, random.Z, random.blocks, self.covariance) if random else None,
            gaps=gaps,
        )
        if random is not None:
            return Study(self, design, _mixed(sample, design.response, random.factor, random.names))
        if self.family.is_linear:
            return Study(self, design, Linear(sample))
        likelihood = Generalized(sample, self.family, self.overdispersion, self.family.alpha or 0.0)
        if not likelihood.has_valid_start():
            raise ValueError(
                f"Under the {self.family.link} link, the model without predictors gives {design.response!r} "
                "a mean outside its range. Keep the intercept, or use the family's default link."
            )
        return Study(self, design, likelihood)


@dataclass(frozen=True)
class Study:
    """A specification on data."""

    specification: Specification
    design: Design
    likelihood: Likelihood
    groups: Groups | None = None  # under a group penalty

    def clustered(self, cluster: Any) -> "Study":
        return replace(self, likelihood=self.likelihood.clustered("cluster", read_clusters(self.design, cluster)))


def _mixed(sample: Sample, response: str, factor: str, effects: tuple[str, ...]) -> Mixed:
    likelihood = Mixed(sample)
    if not likelihood.is_identified():
        raise ValueError(
            f"The variances of the error and of the random effects ({', '.join(effects)}) of {factor!r} cannot "
            "be told apart: subjects have too few rows, or a random slope does not vary within them. "
            "Use fewer random effects, or independent ones (||)."
        )
    if likelihood.leaves_no_error():
        raise ValueError(
            f"The random effects of {factor!r} fit {response!r} exactly, so there is no error variance. "
            "If it is measured once for each subject, keep one row for each and use hd.lm."
        )
    return likelihood
