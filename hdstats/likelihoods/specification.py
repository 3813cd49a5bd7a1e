"""Joins a design, which has names and labels, to the engine, which has only arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

import numpy as np

from hdstats._checks import check_flag
from hdstats._typing import Floats
from hdstats.covariance.base import INDEPENDENT, Covariance
from hdstats.design import NUMERIC, Design, Groups, ResponseCoding
from hdstats.design.row_labels import read_clusters
from hdstats.design.stacked import stacked_design
from hdstats.engine import Fit, Kind, Likelihood, Method, Problem, Sample
from hdstats.families import GAUSSIAN, Family
from hdstats.likelihoods.outcome import Outcome
from hdstats.missing.encoder import impute, wants_imputation
from hdstats.storage import Dense, Storage


@dataclass(frozen=True)
class Description:
    """What a summary says of a kind of model, and of one fit of it."""

    title: str
    facts: tuple[tuple[str, str], ...] = ()
    variances: tuple[tuple[str, float], ...] = ()
    notes: tuple[str, ...] = ()
    llf_name: str = "Log-likelihood"
    units: str = "Coefficients are in the data's own units."


@dataclass(frozen=True, kw_only=True)
class Specification(ABC, Generic[Kind]):
    """What a model assumes about its response, whatever the data and the penalty. Each kind has a subclass."""

    family: Family = GAUSSIAN

    @property
    def response_coding(self) -> ResponseCoding:
        return NUMERIC

    def covariance(self, design: Design) -> Covariance:
        return INDEPENDENT

    @abstractmethod
    def likelihood(self, sample: Sample, design: Design) -> Kind:
        """Also check that the model can be fitted to these data."""

    @abstractmethod
    def describe(self, likelihood: Kind, fit: Fit, scale: float) -> Description: ...

    def outcome(self, likelihood: Kind, fit: Fit) -> Outcome | None:
        """What predicts from the linear predictor, where the family's link does not."""
        return None

    def method(self, likelihood: Kind) -> Method:
        """That of ordinary fits and refits."""
        return likelihood.best_method

    def method_name(self, likelihood: Kind, method: Method) -> str:
        return "REML" if method == "reml" else "maximum likelihood"

    def df_notes(self, likelihood: Kind, df: Floats) -> list[str]:
        """Where an ordinary fit's degrees of freedom come from, unless that is obvious."""
        return []

    def check_intervals(self, observation: bool) -> None:
        """Refuse if there is no valid interval for a new observation, or else for its fitted value."""
        if not self.family.has_mean:
            raise ValueError(f"predict_interval is for a mean response, which hd.{self.family.name} does not model.")

    def with_pilot(self, problem: Problem, from_all_columns: bool = False) -> Problem:
        """With any parameter that a path holds fixed set by a pilot fit."""
        return problem

    def with_reml(self, reml: bool) -> Self:
        """Only a linear mixed model has a choice."""
        check_flag("reml", reml)
        return self

    def with_quadrature(self, points: int, likelihood: Kind, design: Design) -> tuple[Self, Kind]:
        raise ValueError("quadrature is for hd.glmm, and for hd.ordinal with random effects.")

    def bind(self, design: Design) -> "BoundModel":
        self.family.check_response(design.response.name, design.y)
        design, missing = impute(design) if wants_imputation(design) else (design, None)
        if design.response.suffixes:
            design = stacked_design(design, design.response.suffixes)
        ones, trials = np.ones(len(design.y)), design.response.trials
        sample = Sample(
            X=design.X if isinstance(design.X, Storage) else Dense(design.X),
            intercept=design.intercept,
            response=design.response,
            precision=(ones if design.weights is None else design.weights) * (1 if trials is None else trials),
            freq_weights=ones if design.freq_weights is None else design.freq_weights,
            offset=np.zeros_like(ones) if design.offset is None else design.offset,
            covariance=self.covariance(design),
            missing=missing,
        )
        return BoundModel(self, design, self.likelihood(sample, design).clustered("cluster()", design.clusters))


@dataclass(frozen=True)
class BoundModel:
    """A specification on data."""

    specification: Specification[Any]
    design: Design
    likelihood: Likelihood
    groups: Groups | None = None  # under a group penalty

    @property
    def method(self) -> Method:
        return self.specification.method(self.likelihood)

    def on(self, problem: Problem) -> "BoundModel":
        """With what a pilot fit has added to the problem's likelihood."""
        return replace(self, likelihood=problem.likelihood)

    def with_reml(self, reml: bool | None) -> "BoundModel":
        return self if reml is None else replace(self, specification=self.specification.with_reml(reml))

    def clustered(self, cluster: Any) -> "BoundModel":
        return replace(self, likelihood=self.likelihood.clustered("cluster", read_clusters(self.design, cluster)))
