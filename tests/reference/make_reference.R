# Rebuilds the simulated tables and the answers of glmnet, lme4 and MASS. Run from this folder:
#   Rscript make_reference.R

suppressPackageStartupMessages({
  library(glmnet)
  library(lmerTest)
})

# ---- Files ----

# Peers fit the table as read back, so that they see exactly the numbers that the tests do.
write_table <- function(table, file) {
  rounded <- lapply(table, function(column) if (is.double(column)) signif(column, 5) else column)
  write.csv(as.data.frame(rounded), file, row.names = FALSE, quote = FALSE)
}

read_table <- function(file) {
  if (file != "pbcseq") return(read.csv(file))
  transform(survival::pbcseq, sex = as.character(sex))  # alphabetical levels, as in hdstats
}

write_answers <- function(file, packages, note, ...) {
  versions <- vapply(packages, function(name) packageDescription(name)$Version, "")
  answers <- list(source = paste(packages, versions, collapse = ", "), note = note, ...)
  writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA, pretty = 1, null = "null"), file)
}

formulaic_names <- function(names) {
  names <- sub("(Intercept)", "Intercept", names, fixed = TRUE)
  sub("^(sex|arm)([a-z])", "\\1[T.\\2]", names)
}

by_name <- function(values, names = base::names(values)) as.list(setNames(values, formulaic_names(names)))

no_keywords <- setNames(list(), character())

# ---- Simulated tables ----

glm_table <- function(n, p, scales = rep(1, p), centres = rep(0, p)) {
  z <- matrix(rnorm(n * p), n) %*% chol(0.5^abs(outer(1:p, 1:p, "-")))
  signal <- drop(z[, c(1, 3, 6)] %*% c(1, -0.8, 0.6))
  x <- t((t(z) + centres) * scales)
  colnames(x) <- sprintf("x%02d", 1:p)
  log_exposure <- log(runif(n, 0.5, 3))
  trials <- sample(2:9, n, replace = TRUE)
  successes <- rbinom(n, trials, plogis(signal - 0.3))
  data.frame(
    y = 3 + 2 * signal + rnorm(n, sd = 1.5),
    binary = rbinom(n, 1, plogis(1.5 * signal - 0.3)),
    count = rpois(n, exp(0.5 + 0.5 * signal + log_exposure)),
    overdispersed = rnbinom(n, size = 2, mu = exp(1 + 0.5 * signal + log_exposure)),
    positive = rgamma(n, shape = 4, rate = 4 / exp(1 + 0.4 * signal)),
    successes, failures = trials - successes, log_exposure,
    w = runif(n, 0.3, 3), fold = sample(rep_len(1:5, n)), x
  )
}

longitudinal_table <- function(n_subjects = 30) {
  visits <- sample(c(1, 4:8), n_subjects, replace = TRUE)
  subject <- rep(seq_len(n_subjects), visits)
  n <- length(subject)
  table <- data.frame(
    subject, arm = sample(rep_len(c("a", "b", "c"), n_subjects))[subject],
    time = (sequence(visits) - 1) / 4, x1 = rnorm(n), x2 = rnorm(n), w = runif(n, 0.3, 3), shift = rnorm(n)
  )
  covariance <- 0.4^abs(outer(1:4, 1:4, "-")) * tcrossprod(c(1, 0.8, 0.7, 0.6))
  effects <- MASS::mvrnorm(n_subjects, rep(0, 4), covariance)[subject, ]
  fixed <- with(table, 1 + time + 0.5 * x1 - 0.2 * x2 + 0.6 * (arm == "b"))
  random <- effects * with(table, cbind(1, time, x1, x2))
  noise <- function() rnorm(n, sd = 0.5)
  # Noise with no variation between subjects forces whatever variance is absent onto the boundary.
  within <- resid(lm(noise() ~ factor(subject) * table$time))
  cbind(table,
    y = fixed + rowSums(random[, 1:2]) + noise(),
    y_slopes = fixed + rowSums(random) + noise(),
    y_weighted = fixed + table$shift + rowSums(random[, 1:2]) + noise() / sqrt(table$w),
    y_zero = fixed + within,
    y_intercept = fixed + effects[, 1] + within,
    y_plus = fixed + effects[, 1] * (1 + 0.7 * table$time) + within,
    y_minus = fixed + effects[, 1] * (1 - 0.7 * table$time) + within,
    y_small = fixed + 0.245 * effects[, 1] + within
  )
}

set.seed(1)
write_table(glm_table(40, 50), "wide.csv")
tall <- glm_table(120, 8, scales = 10^c(0, 2, -2, 1, -1, 0.5, 0, 1), centres = c(0, 2, -1, 0, 3, 0, 1, 0))
write_table(tall, "tall.csv")
write_table(longitudinal_table(), "longitudinal.csv")

# ---- glmnet ----

glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-15, mxitnr = 1000)

glm_responses <- list(
  gaussian = list(response = "y", name = "gaussian", family = gaussian()),
  binomial = list(response = "binary", name = "binomial", family = binomial()),
  counts = list(response = "cbind(successes, failures)", name = "binomial", family = binomial()),
  poisson = list(response = "count", name = "poisson", family = poisson(), offset = TRUE),
  gamma = list(response = "positive", name = "gamma", family = Gamma("log"), by_object = TRUE),
  probit = list(response = "binary", name = "binomial", family = binomial("probit"), by_object = TRUE)
)

predictors <- function(table) as.matrix(table[startsWith(names(table), "x")])

# The worst violation of the optimality conditions of mean loss + penalty, on the penalized scale.
kkt_violation <- function(params, lambda, x, y, weights, offset, family, alpha, factors, standardize, intercept) {
  weights <- weights / sum(weights)
  spread <- function(v) sqrt(sum(weights * (v - sum(weights * v))^2))
  scales <- if (standardize) apply(x, 2, spread) else 1
  ridge_unit <- if (family$family == "gaussian") spread(y) else 1
  eta <- params[1] + drop(x %*% params[-1]) + offset
  mu <- family$linkinv(eta)
  score <- weights * (y - mu) * family$mu.eta(eta) / family$variance(mu)
  beta <- params[-1] * scales
  pull <- drop(crossprod(x, score)) / scales - lambda * factors * (1 - alpha) * beta / ridge_unit
  bound <- lambda * factors * alpha
  max(ifelse(beta == 0, abs(pull) - bound, abs(pull - bound * sign(beta))), intercept * abs(sum(score)))
}

glmnet_case <- function(file, kind, variant = NULL, alpha = 1, weighted = FALSE, factors = NULL,
                        standardize = TRUE, intercept = TRUE) {
  table <- read_table(file)
  model <- glm_responses[[kind]]
  x <- predictors(table)
  y <- eval(str2lang(model$response), table)
  weights <- if (weighted) table$w else rep(1, nrow(x))
  if (is.matrix(y)) {
    weights <- rowSums(y)
    y <- y[, 2:1]  # glmnet models the second column
  }
  has_offset <- isTRUE(model$offset)
  rescaled <- if (is.null(factors)) rep(1, ncol(x)) else factors / mean(factors)
  fit <- function(...) {
    glmnet(x, y,
      family = if (isTRUE(model$by_object)) model$family else model$name,
      weights = if (weighted) weights, offset = if (has_offset) table$log_exposure, alpha = alpha,
      penalty.factor = rescaled, standardize = standardize, intercept = intercept,
      thresh = 1e-22, maxit = 1e7, ...
    )
  }
  lambda_max <- fit(nlambda = 5, lambda.min.ratio = 0.5)$lambda[1]
  lambdas <- signif(lambda_max * c(0.7, 0.3, 0.1, 0.03), 4)
  params <- as.matrix(coef(fit(lambda = lambdas)))
  violation <- max(vapply(seq_along(lambdas), function(k) {
    kkt_violation(
      params[, k], lambdas[k], x, if (is.matrix(y)) y[, 2] / weights else y, weights,
      if (has_offset) table$log_exposure else 0, model$family, alpha, rescaled, standardize, intercept
    )
  }, 0))
  name <- paste(c(sub(".csv", "", file, fixed = TRUE), kind, variant), collapse = "_")
  message(name, ": KKT violation / lambda_max = ", signif(violation / lambda_max, 2))
  stopifnot(violation < 1e-6 * lambda_max)

  keywords <- no_keywords
  if (weighted) keywords$weights <- "w"
  if (!is.null(factors)) keywords$penalty_weights <- by_name(rescaled, colnames(x))
  if (!standardize) keywords$standardize <- FALSE
  if (!intercept) params <- params[-1, ]
  list(
    name = name, data = file,
    formula = paste0(
      model$response, " ~ ", if (!intercept) "0 + ", "cols('x*')", if (has_offset) " + offset(log_exposure)"
    ),
    family = model$name, link = model$family$link, l1_ratio = alpha, keywords = keywords,
    lambda_max = lambda_max, kkt_violation = violation, lambdas = lambdas,
    params = setNames(asplit(unname(params), 1), formulaic_names(rownames(params)))
  )
}

cross_validation_case <- function(file, kind) {
  table <- read_table(file)
  model <- glm_responses[[kind]]
  x <- predictors(table)
  y <- table[[model$response]]
  lambdas <- signif(glmnet(x, y, family = model$name)$lambda[1] * 0.75^(0:14), 4)
  cv <- cv.glmnet(x, y,
    family = model$name, lambda = lambdas, foldid = table$fold, type.measure = "deviance",
    thresh = 1e-22, maxit = 1e7
  )
  list(
    name = kind, data = file, formula = paste(model$response, "~ cols('x*')"), family = model$name,
    foldid = table$fold, lambdas = lambdas, cvm = unname(cv$cvm), cvsd = unname(cv$cvsd),
    lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se
  )
}

write_answers("glmnet.json", "glmnet",
  note = "params holds one value for each of lambdas; README.md gives glmnet's conventions",
  fits = list(
    glmnet_case("wide.csv", "gaussian"),
    glmnet_case("wide.csv", "binomial"),
    glmnet_case("wide.csv", "poisson"),
    glmnet_case("wide.csv", "gaussian", "elastic_net", alpha = 0.5),
    glmnet_case("tall.csv", "gaussian"),
    glmnet_case("tall.csv", "binomial"),
    glmnet_case("tall.csv", "poisson"),
    glmnet_case("tall.csv", "gaussian", "weights", weighted = TRUE),
    glmnet_case("tall.csv", "gaussian", "penalty_weights", factors = c(1, 0, 2, 0.5, 1, 3, 1, 0.25)),
    glmnet_case("tall.csv", "gaussian", "unstandardized", standardize = FALSE),
    glmnet_case("tall.csv", "gaussian", "no_intercept", intercept = FALSE),
    glmnet_case("wide.csv", "gaussian", "no_intercept_unstandardized", intercept = FALSE, standardize = FALSE),
    glmnet_case("tall.csv", "gaussian", "elastic_net", alpha = 0.5),
    glmnet_case("tall.csv", "binomial", "elastic_net", alpha = 0.5),
    glmnet_case("tall.csv", "counts"),
    glmnet_case("tall.csv", "gamma"),
    glmnet_case("tall.csv", "probit")
  ),
  cross_validation = list(cross_validation_case("wide.csv", "gaussian"), cross_validation_case("tall.csv", "binomial"))
)

# ---- lme4 and lmerTest ----

tight <- lmerControl(
  optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5),
  check.conv.singular = "ignore", check.scaleX = "ignore", calc.derivs = FALSE
)

# Fits with each column named in `units` divided by its unit, and reports in the original units.
lmer_answers <- function(formula, table, reml, weighted, units = NULL) {
  for (column in names(units)) table[[column]] <- table[[column]] / units[[column]]
  unit_of <- function(names) vapply(names, function(name) if (name %in% names(units)) units[[name]] else 1, 0)
  fit <- do.call(lmer, list(as.formula(formula), table, REML = reml, weights = if (weighted) table$w, control = tight))
  tests <- coef(summary(fit))
  fixed_units <- unit_of(rownames(tests))
  effects <- as.matrix(ranef(fit)[[1]])
  random_units <- unit_of(colnames(effects))
  # The restricted likelihood holds -log det(X'V^-1 X) / 2, which depends on the columns' units.
  unit_shift <- if (reml) -sum(log(fixed_units)) else 0
  list(
    llf = as.numeric(logLik(fit)) + unit_shift, aic = AIC(fit) - 2 * unit_shift, bic = BIC(fit) - 2 * unit_shift,
    nobs = nobs(fit), singular = isSingular(fit),
    params = by_name(tests[, "Estimate"] / fixed_units), bse = by_name(tests[, "Std. Error"] / fixed_units),
    df = by_name(tests[, "df"]), pvalues = by_name(tests[, "Pr(>|t|)"]), scale = sigma(fit)^2,
    group = names(ranef(fit))[1], re_names = I(formulaic_names(colnames(effects))),
    cov_re = unname(as.matrix(Matrix::bdiag(VarCorr(fit))) / tcrossprod(random_units)),
    subjects = as.integer(rownames(effects)[1:5]),
    random_effects = unname(sweep(effects[1:5, , drop = FALSE], 2, random_units, "/")),
    fittedvalues = unname(fitted(fit)[1:8])
  )
}

lmer_cases <- function(name, formula, file = "longitudinal.csv", weighted = FALSE, units = NULL) {
  table <- read_table(file)
  lapply(c(FALSE, TRUE), function(reml) {
    answers <- lmer_answers(formula, table, reml, weighted, units)
    if (!is.null(units)) {
      # lmerTest differentiates numerically, so the well-scaled fit is kept unless it is really worse.
      unscaled <- suppressWarnings(lmer_answers(formula, table, reml, weighted))
      message(name, ": rescaling gains ", signif(answers$llf - unscaled$llf, 2), " in log-likelihood")
      if (unscaled$llf > answers$llf + 1e-8) answers <- unscaled
    }
    c(list(
      name = paste0(name, if (reml) "_reml" else "_ml"), data = file, formula = formula,
      keywords = if (weighted) list(weights = "w") else no_keywords, reml = reml
    ), answers)
  })
}

write_answers("lme4.json", c("lme4", "lmerTest"),
  note = "penalty=None; df and pvalues are Satterthwaite's; random_effects and fittedvalues are the first few",
  fits = c(
    lmer_cases("pbcseq", "log(bili) ~ day + age + sex + trt + albumin + (day | id)", "pbcseq", units = c(day = 1000)),
    lmer_cases("intercept", "y ~ arm + time + x1 + x2 + (1 | subject)"),
    lmer_cases("correlated", "y ~ arm * time + x1 + x2 + (time | subject)"),
    lmer_cases("independent", "y ~ arm + time + x1 + x2 + (time || subject)"),
    lmer_cases("three_effects", "y_slopes ~ arm + time + x1 + x2 + (time + x1 | subject)"),
    lmer_cases("four_effects", "y_slopes ~ arm + time + x1 + x2 + (time + x1 + x2 | subject)"),
    lmer_cases("two_blocks", "y_slopes ~ arm + time + x1 + x2 + (time | subject) + (0 + x1 + x2 | subject)"),
    lmer_cases("weights_offset", "y_weighted ~ arm + time + x1 + x2 + offset(shift) + (time | subject)", weighted = TRUE),
    lmer_cases("zero_variance", "y_zero ~ arm + time + x1 + x2 + (1 | subject)"),
    lmer_cases("zero_slope_variance", "y_intercept ~ arm + time + x1 + x2 + (time || subject)"),
    lmer_cases("correlation_plus_one", "y_plus ~ arm + time + x1 + x2 + (time | subject)"),
    lmer_cases("correlation_minus_one", "y_minus ~ arm + time + x1 + x2 + (time | subject)"),
    lmer_cases("small_variance", "y_small ~ arm + time + x1 + x2 + (1 | subject)")
  )
)

# ---- MASS ----

negative_binomial_case <- function(name, formula, file = "tall.csv") {
  fit <- MASS::glm.nb(as.formula(formula), read_table(file), control = glm.control(epsilon = 1e-13, maxit = 200))
  tests <- coef(summary(fit))
  list(
    name = name, data = file, formula = formula, params = by_name(tests[, "Estimate"]),
    bse = by_name(tests[, "Std. Error"]), theta = fit$theta, llf = as.numeric(logLik(fit)), aic = AIC(fit)
  )
}

write_answers("glm_nb.json", "MASS",
  note = "penalty=None, log link; the variance is mu + mu^2 / theta; bse holds theta fixed",
  fits = list(
    negative_binomial_case("plain", "overdispersed ~ x01 + x02 + x03 + x06"),
    negative_binomial_case("offset", "overdispersed ~ x01 + x02 + x03 + x06 + offset(log_exposure)")
  )
)
