# Writes log_links.json: glmmTMB's gamma mixed models, and lme4's log-binomial ones. Run it from this folder.
suppressMessages({
  library(glmmTMB)
  library(lme4)
  library(jsonlite)
})

pbcseq <- read.csv("../../datasets/pbcseq.csv.gz", stringsAsFactors = TRUE)
tables <- list(
  pbcseq = transform(pbcseq, year = day / 365, period = day %/% 365),
  cbpp = read.csv("cbpp.csv"), sleepstudy = read.csv("sleepstudy.csv")
)

describe <- function(data, formula, fit, params, covariance, blocks, ...) {
  list(
    data = data, formula = formula, ..., llf = as.numeric(logLik(fit)), params = unname(params),
    bse = unname(sqrt(diag(as.matrix(covariance)))), cov_re = lapply(blocks, function(x) unname(matrix(x, nrow(x))))
  )
}

fit_gamma <- function(data, formula) {
  fit <- glmmTMB(as.formula(formula), tables[[data]], Gamma("log"))
  describe(data, formula, fit, fixef(fit)$cond, vcov(fit)$cond, VarCorr(fit)$cond, family = "gamma", scale = sigma(fit)^2)
}

precise <- glmerControl(
  optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9, maxfun = 1e5), check.conv.grad = "ignore"
)
fit_risks <- function(data, formula) {
  fit <- glmer(as.formula(formula), tables[[data]], binomial("log"), precise)
  describe(data, formula, fit, fixef(fit), vcov(fit), VarCorr(fit), family = "binomial", scale = 1)
}

fits <- list(
  fit_gamma("pbcseq", "bili ~ year + sex + (1 | id)"),
  fit_gamma("pbcseq", "bili ~ year + sex + (year | id)"),
  fit_gamma("pbcseq", "albumin ~ year + trt + (1 | id) + (1 | period)"),
  fit_gamma("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  fit_risks("cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd)")
)
versions <- sapply(c("glmmTMB", "lme4"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, fits = fits), "log_links.json", digits = 12, auto_unbox = TRUE)
