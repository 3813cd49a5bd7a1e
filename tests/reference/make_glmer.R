# Writes glmer.json: lme4's fits with several grouping factors or a non-Gaussian response. Run it from this folder.
suppressMessages({
  library(lme4)
  library(lmerTest)
  library(jsonlite)
})

bundled <- function(name) read.csv(file.path("../../datasets", paste0(name, ".csv.gz")), stringsAsFactors = TRUE)
tables <- list(
  toenail = HSAUR3::toenail, epil = bundled("epil"), pbcseq = bundled("pbcseq"),
  Penicillin = Penicillin, Pastes = Pastes, cbpp = cbpp, grouseticks = grouseticks
)
tables$pbcseq <- transform(tables$pbcseq, year = day / 365, period = day %/% 365, cohort = id %/% 20)
for (name in c("Penicillin", "Pastes", "cbpp", "grouseticks")) write.csv(tables[[name]], paste0(name, ".csv"), row.names = FALSE)

# At its default tolerance, lme4 takes the determinant at weights that are one iteration old.
precise <- glmerControl(
  optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9, maxfun = 1e5), check.conv.grad = "ignore"
)
linear <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

describe <- function(fit, data, formula, ...) {
  covariances <- lapply(VarCorr(fit), function(block) unname(matrix(block, nrow(block))))
  list(
    data = data, formula = formula, ..., llf = as.numeric(logLik(fit)), params = unname(fixef(fit)),
    names = names(fixef(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))), cov_re = covariances,
    fitted = unname(head(fitted(fit), 25))
  )
}

fit_linear <- function(data, formula, reml) {
  fit <- lmer(as.formula(formula), tables[[data]], REML = reml, control = linear)
  describe(fit, data, formula, reml = reml, scale = sigma(fit)^2, df = I(unname(coef(summary(fit))[, "df"])))
}

fit_generalized <- function(data, formula, family, link, points = 1) {
  fit <- glmer(as.formula(formula), tables[[data]], get(family)(link), precise, nAGQ = points)
  answer <- describe(fit, data, formula, family = family, link = link, quadrature = points)
  if (points > 1) { # lme4 then leaves out the saturated model's log-likelihood
    y <- fit@resp$y
    trials <- fit@resp$weights
    answer$llf <- answer$llf + sum(if (family == "poisson") dpois(y, y, TRUE) else dbinom(y * trials, trials, y, TRUE))
  }
  answer
}

fit_negative_binomial <- function(data, formula) {
  at <- function(alpha) glmer(as.formula(formula), tables[[data]], MASS::negative.binomial(1 / alpha), precise)
  alpha <- optimize(function(alpha) logLik(at(alpha)), c(0.02, 1), maximum = TRUE, tol = 1e-5)$maximum
  describe(at(alpha), data, formula, family = "negative_binomial", link = "log", quadrature = 1, alpha = alpha)
}

linear_models <- list(
  c("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  c("Pastes", "strength ~ 1 + (1 | batch/cask)"),
  c("pbcseq", "albumin ~ year + age + (year | id) + (1 | period)"),
  c("pbcseq", "log(bili) ~ year + sex + (year | cohort:id) + (1 | cohort) + (1 | stage) + (1 | period)")
)
toenail <- "outcome ~ treatment * time + (1 | patientID)"
epil <- "y ~ lbase * trt + lage + V4 + (1 | subject)"
cbpp <- "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
answers <- list(
  source = paste("lme4", packageVersion("lme4"), "and lmerTest", packageVersion("lmerTest")),
  linear = unlist(lapply(linear_models, function(m) lapply(c(TRUE, FALSE), fit_linear, data = m[1], formula = m[2])), FALSE),
  generalized = list(
    fit_generalized("toenail", toenail, "binomial", "logit"),
    fit_generalized("toenail", toenail, "binomial", "logit", 25),
    fit_generalized("cbpp", cbpp, "binomial", "logit"),
    fit_generalized("cbpp", cbpp, "binomial", "probit"),
    fit_generalized("cbpp", cbpp, "binomial", "cloglog"),
    fit_generalized("cbpp", cbpp, "binomial", "probit", 3),
    fit_generalized("epil", epil, "poisson", "log"),
    fit_generalized("epil", epil, "poisson", "log", 9),
    fit_generalized("epil", "y ~ lbase + trt + period + (period | subject)", "poisson", "log"),
    fit_negative_binomial("epil", epil),
    fit_generalized("grouseticks", "TICKS ~ factor(YEAR) + I(cHEIGHT / 100) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson", "log"),
    fit_generalized("pbcseq", "I(edema > 0) ~ year + albumin + (1 | id) + (1 | stage)", "binomial", "logit")
  )
)
write_json(answers, "glmer.json", auto_unbox = TRUE, digits = 10)
